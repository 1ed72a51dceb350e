"""A CUDA file's tokens, without the functions that it cannot call and the places of those that could stand anywhere.

Two files that are the same in this form give the same kernels for any template arguments. A function that is in
any doubt stays where it is.
"""

import functools
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate, pairwise

from kernelbook.launch import nvrtc
from kernelbook.launch.source import INCLUDE, Source, without_comments
from kernelbook.spec import catalog

_STRING = r'"(?:\\.|[^"\\\n])*"'
_TOKEN = re.compile(rf"#(?:\\\n|.)*|{_STRING}|'\\?.'|\w+|\+\+|--|&&|\|\||\S")  # a directive is one token
_HEAD = re.compile(
    r"(?!.*\b(?:operator|virtual)\b)(?:template < [^()]* > )?(?:static )?__device__ (?:__forceinline__|inline) "
    r"[^()]* (\w+) \((?:[^()]|\([^()]*\))*\)(?: const)?"
)
_KNOWN_HEADERS = ("cuda_fp16", "cuda_bf16", "cuda_fp8", "cuda_pipeline", "mma.h")  # how their names begin


def _words(texts: Iterable[str]) -> list[str]:
    return re.findall(r"\w+", " ".join(texts))


@functools.cache
def _named_elsewhere() -> set[str]:
    """By a launcher's template arguments, by those headers of CUDA's, or by the language in loops and bindings."""
    headers = (
        path for folder in nvrtc.include_folders() for path in (*folder.glob("*"), *folder.glob("crt/*"))
    )
    files = [
        *catalog.root().rglob("*.py"),
        *(path for path in headers if path.name.startswith(_KNOWN_HEADERS)),
    ]
    return {"begin", "end", "get", *_words(path.read_text("utf-8") for path in files)}


def _expanded(files: dict[str, str], name: str) -> str:
    """With each header of ours in the place where it is first included."""
    text = re.sub(r"(?m)^#(line .*|pragma once)", "", without_comments(files.pop(name, "")))
    return re.sub(r'#include "(kernelbook_.*)"', lambda found: _expanded(files, found[1]), text)


def _functions(tokens: list[str]) -> Iterator[tuple[str, slice, bool]]:
    """Each inline device function that has no macro in it: its name, its place, and whether nothing encloses it."""
    macros = set(re.findall(r"#\s*define (\w+)", " ".join(tokens)))
    start, opened = 0, []
    for index, token in enumerate(tokens):
        if re.match(r"{|#\s*if", token):
            opened.append((start, index))
        elif re.match(r"}|#\s*endif", token) and opened:
            first, brace = opened.pop()
            own = tokens[first : index + 1]
            plain = not any(part in macros or re.match("#(?!pragma unroll)", part) for part in own)
            if plain and (head := _HEAD.fullmatch(" ".join(tokens[first:brace]))):
                yield head[1], slice(first, index + 1), not opened
        if token in (";", "{", "}") or (start == index and re.match(r"#(?!\s*pragma)", token)):
            start = index + 1


def _spelt(name: str, pieces: set[str]) -> bool:
    """Whether a macro's ## could put it together."""
    splits = ((name[:index], name[index:]) for index in range(1, len(name)))
    return any(start in pieces and (rest in pieces or _spelt(rest, pieces)) for start, rest in splits)


def _sees_all_overloads(tokens: list[str], place: slice) -> bool:
    """Whether nothing that the function calls can be declared after it."""
    later = tokens[place.stop :]
    depths = accumulate((token == "{") - (token == "}") for token in later)
    outer = [token for token, depth in zip(later, depths, strict=True) if depth == 0]
    declared = set(_words(outer + [token for token in tokens if token[0] == "#"]))
    called = {word for word, after in pairwise(tokens[place]) if after in ("(", "<")}
    called -= {"asm", "volatile", "if", "for", "template"}
    return not declared & {"operator", "namespace", *called} and '"C"' not in outer


def used_code(source: Source) -> list[str]:
    files = source.files()
    text = _expanded(files, next(iter(files)))
    tokens = [" ".join(token.split()) if token[0] == "#" else token for token in _TOKEN.findall(text)]
    if not all(name.startswith(_KNOWN_HEADERS) for _, name in INCLUDE.findall(text)):
        return tokens  # another library's templates may call anything
    pieces = set(_words([re.sub(_STRING, " ", text)] if "##" in text else []))
    while True:
        words = Counter(_words(tokens))
        functions = [
            found
            for found in _functions(tokens)
            if not (found[0] in _named_elsewhere() or _spelt(found[0], pieces))
        ]
        unused = [place for name, place, _ in functions if words[name] == 1]
        if not unused:
            break
        tokens = _without(tokens, unused)
    movable = [
        place
        for name, place, outermost in functions
        if outermost and name not in _words(tokens[: place.start]) and _sees_all_overloads(tokens, place)
    ]
    return [*sorted(" ".join(tokens[place]) for place in movable), " ".join(_without(tokens, movable))]


def _without(tokens: list[str], places: list[slice]) -> list[str]:
    gone = {index for place in places for index in range(place.start, place.stop)}
    return [token for index, token in enumerate(tokens) if index not in gone]
