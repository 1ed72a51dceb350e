"""`kernelbook generate` on tiny random checkpoints: what it reads, what it prints, and what it refuses."""

import fnmatch
import json
import os
import re
import shutil
from contextlib import redirect_stdout
from itertools import accumulate
from types import SimpleNamespace

import huggingface_hub
import pytest
import tokenizers
import torch
from safetensors.torch import load_file, save_file

from kernelbook.base import paths
from kernelbook.base.errors import KernelbookError
from kernelbook.cli.main import main
from kernelbook.generation import settings, text
from kernelbook.generation.checkpoint import INDEX, WEIGHTS, Checkpoint
from kernelbook.generation.library import transformers
from kernelbook.kernels.transformers.language_model.config import LLAMA_8B, TINY, Rope
from kernelbook.kernels.transformers.language_model.generate import Generator, Sampling
from kernelbook.kernels.transformers.language_model.measure import TRAINED
from kernelbook.kernels.transformers.language_model.model import Model, random_model, random_tensors
from kernelbook.kernels.transformers.language_model.reference import as_transformers, settings_of, tensors_of
from kernelbook.launch.device import t4_mode

pytestmark = [pytest.mark.slow, pytest.mark.topic("transformers")]

CONFIG = TINY._replace(vocabulary=272, rope=Rope(500.0, "llama3", 8.0, 16))
BOS, EOS = 256, 257
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}[{{ m.content }}]{% endfor %}{{ '>' if add_generation_prompt }}"
)


@pytest.fixture(scope="module")
def tokenizer():
    """A token for each byte, and a BOS that it adds itself."""
    letters = sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet())
    core = tokenizers.Tokenizer(tokenizers.models.BPE({letter: i for i, letter in enumerate(letters)}, []))
    core.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = tokenizers.decoders.ByteLevel()
    core.add_special_tokens(["<s>", "</s>"])
    core.post_processor = tokenizers.processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", BOS)])
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=TEMPLATE
    )


@pytest.fixture(scope="module")
def saved(tmp_path_factory, tokenizer):
    """As transformers itself saves a model, in shards."""
    folder = tmp_path_factory.mktemp("saved")
    as_transformers(random_model(CONFIG), torch.float16).save_pretrained(folder, max_shard_size="100KB")
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture
def folder(saved, tmp_path):
    return shutil.copytree(saved, tmp_path / "my model é")


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def unshard(folder, change=lambda tensors: None):
    shards = list(folder.glob("*.safetensors"))
    tensors = {name: x.clone() for shard in shards for name, x in load_file(shard).items()}
    for path in (*shards, folder / INDEX):
        path.unlink()
    change(tensors)
    save_file(tensors, folder / WEIGHTS)


@pytest.fixture
def generate(capsys):
    def run(model, *words, prompt="abc"):
        capsys.readouterr()
        status = main(["generate", str(model), "--prompt", prompt, *words])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def scripted(monkeypatch):
    """The model writes `.tokens`, and what it was asked is kept."""
    script = SimpleNamespace(tokens=[0])

    def write(self, prompt, most, sampling, stop, say):
        vars(script).update(prompt=prompt, sampling=sampling, stop=stop, dtype=self.model.embedding.dtype)
        yield from script.tokens

    monkeypatch.setattr(Generator, "generate", write)
    return script


def plain(tokenizer, words):
    return tokenizer.encode(words, add_special_tokens=False, split_special_tokens=True)


def test_it_writes_what_transformers_writes_and_stops_where_it_should(folder, tokenizer, generate):
    theirs = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    prompt = [BOS, *plain(tokenizer, "[abc]>")]
    tokens = theirs.generate(torch.tensor([prompt]), do_sample=False, max_new_tokens=4)[
        0, len(prompt) :
    ].tolist()

    def shown(count):
        return text.printable(tokenizer.decode(tokens[:count]).rstrip("\ufffd")) + "\n"

    status, out, err = generate(folder, "--max-tokens", "4", "--cpu")
    assert (status, out) == (0, shown(4)) and out.strip()
    assert "emulator" in err and "Stopped at --max-tokens 4" in err
    edit(folder / "config.json", max_position_embeddings=len(prompt) + 4)
    status, out, err = generate(folder)
    assert (status, out) == (0, shown(4)) and "end of the context" in err
    edit(folder / "generation_config.json", eos_token_id=[EOS, tokens[3]])
    status, out, err = generate(folder)
    assert (status, out) == (0, shown(tokens.index(tokens[3]))) and "Stopped" not in err


def test_the_prompt_has_one_bos_and_a_message_stays_text(folder, tokenizer, generate, scripted):
    def prompt_for(words, *options):
        assert generate(folder, *options, prompt=words)[0] == 0
        return scripted.prompt

    assert prompt_for("a</s>{{ 1 }}") == [BOS, *plain(tokenizer, "[a</s>{{ 1 }}]>")]
    assert prompt_for("é", "--raw") == prompt_for("<s>é", "--raw") == [BOS, *plain(tokenizer, "é")]
    (folder / "chat_template.jinja").unlink()
    assert prompt_for("a</s>") == [BOS, *plain(tokenizer, "a"), EOS]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_by_a_windows_editor_give_the_same_prompt(
    folder, tokenizer, generate, scripted, encoding
):
    for path in (*folder.glob("*.json"), folder / "chat_template.jinja"):
        path.write_text(path.read_text("utf-8"), encoding, newline="\r\n")
    assert generate(folder, "--prompt=-🙂")[0] == 0
    assert scripted.prompt == [BOS, *plain(tokenizer, "[-🙂]>")]


def test_it_ends_quietly_when_the_reader_of_its_pipe_has_gone(folder, generate, scripted):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe, redirect_stdout(pipe):  # closing flushes, as an exit does
        status, _, err = generate(folder)
    assert status == 0 and "pipe" not in err


def test_the_manuals_examples_run(folder, capsys):
    page = (paths.LIBRARY.parent / "docs/generating.md").read_text("utf-8")
    one, batch = re.findall(
        r"```python\n(.*?)```", page.replace(f'"{TRAINED}"', repr(str(folder))), re.DOTALL
    )
    exec(one, names := {})
    assert capsys.readouterr().out.endswith("\n") and next(names["tokens"], None) is None
    exec(batch, names)
    greedy = names["requests"][0]
    alone = Generator(names["model"], 64).generate(
        greedy.tokens[: greedy.prompt_length], 2, stop=names["stop"]
    )
    assert greedy.reply == list(alone) and all(request.done for request in names["requests"])


def test_options_reach_the_generator(folder, generate, scripted):
    for words, expected in {
        "": Sampling(),
        "--seed 0": Sampling(1, 1, 0),
        "--top-p 0.5": Sampling(1, 0.5),
        "--temperature 0 --top-p 0": Sampling(0, 0),
    }.items():
        assert generate(folder, *words.split())[0] == 0 and scripted.sampling == expected
    edit(folder / "config.json", dtype="bfloat16", eos_token_id=7)
    (folder / "generation_config.json").unlink()
    generate(folder, "--cpu")
    assert (scripted.dtype, scripted.stop) == (torch.bfloat16, {7})
    assert "take float16" in generate(folder, "--weights", "int4", "--dtype", "bfloat16")[2]
    with t4_mode():
        assert generate(folder)[0] == 0 and scripted.dtype == torch.float16
        assert "no bf16" in generate(folder, "--dtype", "bfloat16")[2]


def test_characters_come_whole_and_cannot_act_on_the_terminal(folder, tokenizer, generate, scripted):
    assert list(text.pieces(tokenizer, plain(tokenizer, "a日🙂 b日")[:-1])) == ["a", "日", "🙂", " ", "b"]
    scripted.tokens = plain(tokenizer, "\x1b]0;x\x07\x9b2J\r\b\té\n")
    assert generate(folder)[1] == "\\x1b]0;x\\x07\\x9b2J\\x0d\\x08\té\n\n"


def test_a_sentencepiece_word_keeps_its_space():
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({"▁to": 0, "▁be": 1, "</s>": 2}, "</s>"))
    core.decoder = tokenizers.decoders.Metaspace()
    words = transformers.PreTrainedTokenizerFast(tokenizer_object=core, eos_token="</s>")
    assert list(text.pieces(words, [0, 2, 1])) == ["to", " be"]
    assert list(text.pieces(words, [1], after=[0])) == [" be"]


@pytest.mark.parametrize(
    "config", [CONFIG, LLAMA_8B, TINY._replace(dim=24, tied=True, eps=1e-6, rope=Rope(1e6, "linear", 2.0))]
)
def test_settings_are_read_in_the_old_spelling_and_the_new(config, tmp_path):
    old = json.dumps(settings_of(config), indent=1).replace('"rope_type": "linear"', '"type": "linear"')
    (tmp_path / "config.json").write_text(old, "utf-8-sig", newline="\r\n")
    checkpoint = Checkpoint(str(tmp_path))
    assert checkpoint.config == config
    checkpoint.settings.save_pretrained(tmp_path)
    assert Checkpoint(str(tmp_path)).config == config
    edit(tmp_path / "config.json", model_type="mistral", sliding_window=None)
    assert Checkpoint(str(tmp_path)).config == config


@pytest.mark.parametrize("head", ["absent", "same", "other"])
def test_a_tied_head_is_the_embedding_unless_another_is_stored(folder, head):
    def change(tensors):
        tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = torch.ones(8)
        if head != "other":
            del tensors["lm_head.weight"]
        if head == "same":
            tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"].clone()

    unshard(folder, change)
    edit(folder / "config.json", tie_word_embeddings=True)
    model, expected = Checkpoint(str(folder)).load("cpu", torch.float16), tensors_of(random_model(CONFIG))
    assert (model.head is model.embedding) == (head != "other")
    if head != "other":
        expected["lm_head.weight"] = expected["model.embed_tokens.weight"]
    torch.testing.assert_close(tensors_of(model), expected, rtol=0, atol=0)


@pytest.fixture
def hub(folder, tmp_path, monkeypatch):
    """Serves `folder` under any name, and returns the folder that downloads go to."""
    cache = tmp_path / "0123abcd"
    cache.mkdir()

    def download(name, allow_patterns, revision=cache.name):
        assert revision == cache.name
        for path in folder.iterdir():
            if any(fnmatch.fnmatch(path.name, pattern) for pattern in allow_patterns):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return cache


def test_only_the_files_that_are_needed_are_downloaded(folder, hub, generate, scripted):
    needed = {path.name for path in folder.iterdir()}
    for name in ("pytorch_model.bin", "consolidated.safetensors", "modeling.py", "tokenizer.model"):
        (folder / name).touch()
    assert generate("a/model")[0] == 0
    assert {path.name for path in hub.iterdir()} == needed and INDEX in needed


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"model_type": "qwen2", "architectures": ["Qwen2ForCausalLM"]}, "Qwen2ForCausalLM"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ({"model_type": "\x1b[2J"}, "\\x1b[2J"),
        ({"model_type": "mistral", "architectures": None}, "sliding_window = 4096"),
        ({"attention_bias": True}, "attention_bias"),
        ({"mlp_bias": True}, "mlp_bias"),
        ({"hidden_act": "gelu"}, "gelu"),
        ({"quantization_config": {"quant_method": "gptq"}}, "gptq"),
        ({"auto_map": {"AutoModelForCausalLM": "modeling.Mine"}}, "auto_map"),
        ({"rope_scaling": {"rope_type": "yarn", "factor": 2.0}, "rope_parameters": None}, "yarn"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2.0}, "rope_parameters": None}, "dynamic"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"head_dim": 512}, "head_dim"),
        ({"num_key_value_heads": 3}, "3 KV heads"),
        ({"num_hidden_layers": 0}, "num_hidden_layers"),
        ({"vocab_size": "many"}, "vocab_size"),
        ({"vocab_size": 8}, "tokenizer"),
        ({"max_position_embeddings": 7}, "7 tokens"),
        ({"num_hidden_layers": 10**9}, "Too little memory"),
    ],
)
def test_what_cannot_be_run_is_refused_by_name_before_any_weight_is_fetched(
    folder, hub, generate, changes, named
):
    edit(folder / "config.json", **changes)
    status, out, err = generate("a/model")
    assert (status, out) == (1, "") and named in err and "\x1b" not in err
    assert not list(hub.glob("*.safetensors"))


def test_a_t4_is_told_how_the_8b_model_would_fit(monkeypatch):
    monkeypatch.setattr(settings, "free_bytes", lambda: 15 * 10**9)
    with pytest.raises(KernelbookError, match=r"needs 17\.\d GB.*15\.0 GB free.*--weights int8"):
        settings.accept_size(LLAMA_8B, 512, "cuda", torch.float16, None)
    settings.accept_size(LLAMA_8B, 512, "cuda", torch.float16, "int8")
    monkeypatch.setattr(settings, "free_bytes", lambda: 8 * 10**9)
    settings.accept_size(LLAMA_8B, 512, "cuda", torch.float16, "int4")


@pytest.mark.parametrize("weights", [None, "int8", "int4"])
def test_the_estimate_of_memory_covers_loading_and_is_not_far_above_it(weights):
    config = TINY._replace(hidden=256, inner=896, dim=64, tied=True)
    tensors = random_tensors(config)
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as trace:
        model = Model.of(config, lambda name: tensors[name].clone(), weights)
    events = [event for event in trace.profiler.kineto_results.events() if event.name() == "[memory]"]
    peak = max(accumulate(event.nbytes() for event in sorted(events, key=lambda event: event.start_ns())))
    assert peak <= settings.bytes_needed(model.config, 2, 2, weights) - settings.SPARE_BYTES <= 1.6 * peak


def with_tensor(name, value):
    return lambda folder: unshard(folder, lambda tensors: tensors.update({name: value}))


def pickled(folder):
    unshard(folder)
    (folder / WEIGHTS).rename(folder / "pytorch_model.bin")


@pytest.mark.parametrize(
    ("damage", "named"),
    [
        (pickled, "Only safetensors"),
        (lambda folder: max(folder.glob("*.safetensors")).unlink(), "has no model-0"),
        (lambda folder: max(folder.glob("*.safetensors")).write_text("version https"), "damaged"),
        (lambda folder: edit(folder / INDEX, weight_map={"a": "../x.safetensors"}), "beside it"),
        (lambda folder: edit(folder / "config.json", num_hidden_layers=3), "lacks the tensor model.layers.2"),
        (lambda folder: edit(folder / "config.json", intermediate_size=96), "gate_proj"),
        (with_tensor("model.layers.0.self_attn.q_proj.bias", torch.ones(64)), "q_proj.bias"),
        (with_tensor("model.norm.weight", torch.ones(64, dtype=torch.int8)), "I8"),
        (lambda folder: (folder / "config.json").write_text("{"), "not a JSON object"),
        (lambda folder: (folder / "config.json").unlink(), "config.json"),
        (lambda folder: (folder / "tokenizer.json").unlink(), "no tokenizer.json"),
        (lambda folder: (folder / "tokenizer.json").write_text("{}"), "tokenizer could not"),
        (lambda folder: (folder / "chat_template.jinja").write_text("{% if"), "prompt could not"),
    ],
)
def test_a_damaged_checkpoint_is_refused_with_the_cause(folder, generate, damage, named):
    damage(folder)
    status, out, err = generate(folder)
    assert (status, out) == (1, "") and named in err
