"""Our model against the transformers library's: agreement on the same weights, and the quality lost to quantization."""

from typing import Any

import torch
from torch import Tensor

from kernelbook import emulator
from kernelbook.base.errors import Unsupported
from kernelbook.generation import text
from kernelbook.generation.checkpoint import Checkpoint
from kernelbook.generation.library import transformers
from kernelbook.launch import require
from kernelbook.launch.device import t4_mode
from kernelbook.measure.inputs import free_bytes

from .config import SHAPES, Config
from .experiments import random_prompt
from .generate import Generator
from .model import Model, random_model
from .quantized import dequantized


def settings_of(config: Config) -> dict[str, Any]:
    """As config.json would have them."""
    rope = config.rope
    scaling = {"rope_type": rope.kind, "factor": rope.factor}
    if rope.kind == "llama3":
        scaling |= {"low_freq_factor": rope.low, "high_freq_factor": rope.high}
        scaling["original_max_position_embeddings"] = rope.original_context
    return {
        "model_type": "llama",
        "vocab_size": config.vocabulary,
        "hidden_size": config.hidden,
        "num_hidden_layers": config.layers,
        "num_attention_heads": config.heads,
        "num_key_value_heads": config.kv_heads,
        "head_dim": config.dim,
        "intermediate_size": config.inner,
        "max_position_embeddings": config.context,
        "tie_word_embeddings": config.tied,
        "rms_norm_eps": config.eps,
        "rope_theta": rope.base,
        "rope_scaling": None if rope.kind == "default" else scaling,
    }


def tensors_of(model: Model) -> dict[str, Tensor]:
    """Undoes `Model.of`, but for the rounding of any quantization."""
    config, tensors = model.config, [model.embedding]
    kv = config.kv_heads * config.dim
    for layer in model.layers:
        qkv, out, gate_up, down = map(dequantized, layer.linears())
        tensors += [layer.norm1, *qkv.split([len(qkv) - 2 * kv, kv, kv]), out]
        tensors += [layer.norm2, *gate_up.chunk(2), down]
    return dict(zip(config._replace(tied=False).shapes(), [*tensors, model.norm, model.head], strict=True))


def as_transformers(model: Model, dtype: torch.dtype = torch.float32) -> Any:
    """A LlamaForCausalLM with exactly the model's weights, on its device."""
    with model.embedding.device:
        settings = transformers.AutoConfig.for_model(**settings_of(model.config))
        theirs = transformers.AutoModelForCausalLM.from_config(settings, dtype=dtype)
    theirs.load_state_dict(tensors_of(model))
    return theirs.eval()


def logits_of(theirs: Any, tokens: list[int], last: int) -> Tensor:
    """In fp32, the logits that follow each of the last few tokens."""
    with torch.no_grad():
        return theirs(torch.tensor([tokens], device=theirs.device), logits_to_keep=last).logits[0].float()


def tokens_and_logits(model: Model, prompt: list[int], most: int, **options: Any) -> tuple[list[int], Tensor]:
    """Our new tokens, and in fp32 the logits behind each."""
    generator = Generator(model, len(prompt) + most, ahead=False)
    steps = [(token, generator.logits.clone()) for token in generator.generate(prompt, most, **options)]
    return [token for token, _ in steps], torch.cat([logits for _, logits in steps]).float()


# Each way of running: its dtype, its quantization, and whether it is as a T4.
RUNS = {
    "bf16": (torch.bfloat16, None, False),
    "fp16 on a T4": (torch.float16, None, True),
    "INT8": (torch.bfloat16, "int8", False),
    "INT4": (torch.float16, "int4", False),
}


def _rms(x: Tensor) -> float:
    return round(x.square().mean().sqrt().item(), 4)


def _as(trained: Model, dtype: torch.dtype, weights: str | None) -> Model:
    """Made here and not by the loader, so that the records' fingerprints cover the model and the quantizers."""
    tensors = tensors_of(trained)
    return Model.of(trained.config, lambda name: tensors[name].to(dtype), weights)


def truth(name: str, message: str, most: int) -> dict[str, Any]:
    """The whole model in the emulator, greedy. Errors are from transformers in fp32, on the same weights and tokens."""
    checkpoint = Checkpoint(name)
    tokenizer, stop = checkpoint.tokenizer(), checkpoint.stop_tokens()
    prompt, runs = text.chat_tokens(tokenizer, message), {}
    trained = checkpoint.load("cpu", torch.bfloat16)
    for label, (dtype, weights, as_t4) in RUNS.items():
        model = _as(trained, dtype, weights)
        with t4_mode(as_t4), emulator.watch(races=False):
            tokens, logits = tokens_and_logits(model, prompt, most, stop=stop)

        def loaded(kind: torch.dtype, model: Model = model, quantized: bool = bool(weights)) -> Any:
            """Unquantized weights are read by transformers itself, so that our loader is checked too."""
            load = transformers.AutoModelForCausalLM.from_pretrained
            return as_transformers(model, kind) if quantized else load(checkpoint.folder, dtype=kind)

        theirs, seen = loaded(torch.float32), prompt + tokens[:-1]
        exact, rounded = logits_of(theirs, seen, len(tokens)), logits_of(loaded(dtype), seen, len(tokens))
        greedy = theirs.generate(
            torch.tensor([prompt]), do_sample=False, max_new_tokens=most, eos_token_id=[*stop]
        )
        values, likeliest = logits.topk(8)
        runs[label] = {
            "tokens": tokens,
            "their_tokens": greedy[0, len(prompt) :].tolist(),
            "text": "".join(text.pieces(tokenizer, tokens)),
            "logits_rms": _rms(exact),
            "error_rms": _rms(logits - exact),
            "their_error_rms": _rms(rounded - exact),
            "likeliest": [[tokenizer.decode([token]) for token in row] for row in likeliest.tolist()],
            "likeliest_logits": values.tolist(),
        }
    return {
        "origin": f"the emulator, against transformers {transformers.__version__}",
        "commit": checkpoint.folder.name,
        "config": checkpoint.config._asdict(),
        "message": message,
        "prompt": [[token, tokenizer.decode([token])] for token in prompt],
        "runs": runs,
    }


def compare(model: Model, length: int, most: int) -> dict[str, Any]:
    """After a random prompt, greedy. Errors are from transformers in fp32, on the same weights and tokens."""
    prompt = random_prompt(model.config, length)
    tokens, logits = tokens_and_logits(model, prompt, most)
    exact, rounded = (
        logits_of(as_transformers(model, kind), prompt + tokens[:-1], most)
        for kind in (torch.float32, model.embedding.dtype)
    )
    return {
        "prompt": length,
        "new": most,
        "logits_rms": _rms(exact),
        "error_rms": _rms(logits - exact),
        "their_error_rms": _rms(rounded - exact),
        "same_tokens": int((exact.argmax(1).cpu() == torch.tensor(tokens)).sum()),
        "same_when_ahead": tokens == list(Generator(model, length + most).generate(prompt, most)),
    }


def agreement(lengths: dict[str, int], most: int) -> dict[str, Any]:
    """On a GPU, through the graphs, with random bf16 weights. Each shape has its own length of prompt."""
    require("cuda", "bf16")
    if (needed := max(3 * SHAPES[shape].weight_bytes() for shape in lengths) + 5 * 10**9) > free_bytes():
        raise Unsupported(
            f"With transformers' fp32 copy, this needs {needed / 1e9:.0f} GB of the GPU's memory."
        )
    return {
        shape: compare(random_model(SHAPES[shape], torch.bfloat16, "cuda"), length, most)
        for shape, length in lengths.items()
    }


def quality(name: str) -> dict[str, Any]:
    """In PyTorch and fp32, from exactly the weights that our quantizers make, so it shows their rounding alone."""
    checkpoint = Checkpoint(name)
    tokens, found = text.raw_tokens(checkpoint.tokenizer(), PASSAGE), {}
    following = torch.tensor(tokens[1:])[:, None]

    def predictions(model: Model) -> Tensor:
        return logits_of(as_transformers(model), tokens[:-1], len(following)).log_softmax(1)

    trained = checkpoint.load("cpu", torch.bfloat16)
    exact = predictions(trained)
    for label in ("bf16", "INT8", "INT4"):
        dtype, weights, _ = RUNS[label]
        ours = predictions(_as(trained, dtype, weights)) if weights else exact
        found[label] = {
            "bytes": checkpoint.config.weight_bytes(2, weights),
            "perplexity": round((-ours.gather(1, following).mean()).exp().item(), 3),
            "kl": round((exact.exp() * (exact - ours)).sum(1).mean().item(), 5),
            "top_1": round((ours.argmax(1) == exact.argmax(1)).float().mean().item(), 4),
        }
    return {
        "origin": f"PyTorch {torch.__version__} and transformers {transformers.__version__} on a CPU",
        "commit": checkpoint.folder.name,
        "tokens": len(following),
        "group": checkpoint.config.int4_group,
        "weights": found,
    }


# What `quality` is measured on: paragraphs from this book, which the model cannot have seen.
PASSAGE = """\
Well to the left of the corner, extra arithmetic is free, and so is divergence: the wasted issue slots are \
ones in which the scheduler had nothing better to do. But two paths are twice the arithmetic, so they \
reach the corner at half the steps, and beyond it they double the time.

There is the staircase, and its three treads are L1, L2 and DRAM. On a Hopper GPU the climb from L2 begins \
at about half of L2's size, because that cache is built in two halves, and each SM is wired to one. Data \
from the far half takes longer, and a copy is kept in the near one, which uses up room.

For bandwidth we want the opposite: every SM full of threads, wide loads, and no load that waits for \
another. This kernel adds up the rows of a table, going round it as often as it takes to load a fixed \
total. Each address comes from a counter and not from the data, so a thread can ask for eight rows before \
the first has arrived.

We have been assuming that size decides the level. Nsight Compute can check that, by counting the bytes at \
each boundary. The kernel loads the same total from each of three tables. The smallest should stop at L1, \
the middle one at L2, and only the largest should draw it all from DRAM.

The book times all of its kernels with one timer. To see why it is built as it is, we will time one \
kernel, a single pass over an array, in several plausible ways. A pass over 1 GiB cannot be faster than \
DRAM's bandwidth allows, which gives us something to check against.

The picture tells you what to do. A kernel on the slope is memory-bound, and only moving fewer bytes will \
speed it up. A kernel on the flat is compute-bound, and needs fewer or cheaper operations. A kernel well \
below both is held back by something that the picture leaves out.

Two kernels can move exactly the same bytes, and one can take eight times as long as the other. The \
difference is in which thread asks for which byte. This chapter takes fifteen operations that do little \
but move data, writes each as a beginner might and then corrects it. By the end you will be able to:

The broken lines are that prediction, if memory comes in pieces of 32 bytes and if it comes in pieces of \
64. Up to a stride of eight the count is all that you need. Then the time doubles once more, so on this \
GPU a miss in L2 appears to fetch two sectors from DRAM, and not one.

Each row is a warp, and time runs to the right. Here every wait is five cycles. Two warps leave the \
scheduler idle in four cycles out of six, and there are two ways to fill them: more warps, or more for \
each warp to do before it must wait. We take them in that order.

A profile of one kernel holds thousands of numbers, and about a dozen of them decide what you do next. \
This chapter follows one slow kernel through Nsight Compute's panels in the order that finds the fault \
soonest. It needs no GPU. By the end you will be able to:

You write CUDA C++, and the GPU runs something else. Between the two, a compiler chooses how wide each \
load is, which loops survive and which variables get registers. It chooses well most of the time, and says \
nothing when it does not. This chapter teaches you to look. By the end you will be able to:

Both kernels below count how often each of sixteen keys occurs. The first uses the key as an index. The \
second compares the key with every index, so that once its inner loop is unrolled, all the indices are \
constants. (For a small array that is only read, ptxas often makes this change by itself.)
"""
