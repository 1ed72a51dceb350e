"""The language model over a paged KV cache: one step of a ragged batch, as the scheduler asks for it.

On a GPU every step replays a CUDA graph. A graph has fixed shapes, so the batch is padded up to one of a few sizes.
"""

import weakref
from collections.abc import Sequence
from functools import partial
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kernelbook.base.errors import Refused
from kernelbook.generation.scheduler import Chunk
from kernelbook.launch import cdiv

from ...training.embedding_backward.launch import gather
from ..language_model.generate import GREEDY
from ..language_model.glue import with_temperature
from ..language_model.model import Model, block, rope_tables
from ..llama.session import Graphed
from ..top_p.launch import sample
from .launch import append, attend


# region: bucket
def bucket(n: int) -> int:
    """The next power of two. From 256 on, where a GEMM's rows are no longer free, the next multiple of 256."""
    return 1 << (n - 1).bit_length() if n <= 256 else cdiv(n, 256) * 256


# endregion: bucket


class Shape(NamedTuple):
    """All that a step's launches depend on."""

    tokens: int
    sequences: int
    sampled: int  # the first sequences, whose next tokens are drawn
    table_width: int

    @classmethod
    def of(cls, chunks: Sequence[Chunk], padded: bool) -> "Shape":
        """Padding is sequences of one token. Except in decode, a last one takes all the rows that are left."""
        count, tokens = len(chunks), sum(end - start for _, start, end in chunks)
        width = max(len(request.table) for request, _, _ in chunks)
        if not padded:
            return cls(tokens, count, count, width)
        sampled, width = bucket(count), max(128, 1 << (width - 1).bit_length())
        if tokens == count:
            return cls(sampled, sampled, sampled, width)
        return cls(bucket(tokens + sampled - count + 1), sampled + 1, sampled, width)

    @property
    def sizes(self) -> list[int]:
        """Of a batch's fields."""
        tokens, sequences, sampled, width = self
        return [*[tokens] * 3, sequences * width, sequences, sequences + 1, *[sampled] * 4]

    @property
    def offsets(self) -> list[int]:
        """Where each field starts in one buffer of 32-bit words, on 16 bytes, and where the buffer ends."""
        return [0, *accumulate(cdiv(size, 4) * 4 for size in self.sizes)]


class Batch(NamedTuple):
    """A step's inputs. They are views of one buffer, so that one copy takes them all to the GPU."""

    tokens: Tensor  # per new token
    positions: Tensor
    slots: Tensor
    tables: Tensor  # per sequence
    lengths: Tensor
    starts: Tensor  # and one more, for the end
    last_rows: Tensor  # per sampled sequence
    temperature: Tensor
    top_p: Tensor
    u: Tensor

    @classmethod
    def viewing(cls, buffer: Tensor, shape: Shape) -> "Batch":
        fields = [buffer[at : at + size] for at, size in zip(shape.offsets, shape.sizes, strict=False)]
        batch = cls(*fields[:-3], *(field.view(torch.float32) for field in fields[-3:]))
        return batch._replace(tables=batch.tables.view(shape.sequences, -1))


def pack(chunks: Sequence[Chunk], shape: Shape, page_size: int) -> Tensor:
    """A batch's buffer, on the host. A row of padding is token 0, has no slot, and attends to page 0."""
    buffer = np.zeros(shape.offsets[-1], np.int32)
    tokens, positions, slots, tables, lengths, starts, last_rows, *settings = (
        buffer[at : at + size] for at, size in zip(shape.offsets, shape.sizes, strict=False)
    )
    tables, count = tables.reshape(shape.sequences, -1), len(chunks)
    for table, (request, _, _) in zip(tables, chunks, strict=False):
        table[: len(request.table)] = request.table

    new = [end - start for _, start, end in chunks] + [1] * (shape.sequences - count)
    new[-1] += shape.tokens - sum(new)
    lengths[:], starts[1:] = [end for _, _, end in chunks] + new[count:], np.cumsum(new)
    last_rows[:] = starts[1 : shape.sampled + 1] - 1

    real, owner = starts[count], np.repeat(np.arange(count), new[:count])
    tokens[:real] = [token for request, start, end in chunks for token in request.tokens[start:end]]
    positions[:real] = j = np.arange(real) + (lengths - starts[1:])[owner]
    slots[:real], slots[real:] = tables[owner, j // page_size] * page_size + j % page_size, -1

    drawn = [(*(r.sampling or GREEDY).for_kernels, r.uniforms[r.written]) for r, _, _ in chunks]
    drawn += [(*GREEDY.for_kernels, 0.0)] * (shape.sampled - count)
    for field, column in zip(settings, zip(*drawn, strict=True), strict=True):
        field.view(np.float32)[:] = column
    return torch.from_numpy(buffer)


class PagedModel:
    """A model with a pool of pages. A page's number names the same place in every layer's K and V."""

    def __init__(self, model: Model, pages: int, page_size: int = 16) -> None:
        if min(pages, page_size) < 1 or pages * page_size >= 2**31:
            raise Refused(f"A cache has from 1 to 2³¹ - 1 slots, not {pages} pages of {page_size}.")
        config, like = model.config, model.embedding
        self.model, self.pages, self.page_size = model, pages, page_size
        self.context, self.vocabulary = config.context, config.vocabulary
        self.pool = like.new_empty(config.layers, 2, pages, config.kv_heads, page_size, config.dim)
        self.cos, self.sin = rope_tables(config, min(config.context, pages * page_size), like.device)
        self.graphs: dict[Shape, tuple[Graphed, Tensor]] = {}  # each with the buffer that it reads
        self.graph_pool = torch.cuda.graph_pool_handle() if like.is_cuda else None

    # region: forward
    def attention(self, qkv: Tensor, keys: Tensor, values: Tensor, batch: Batch) -> Tensor:
        heads = qkv.view(len(qkv), -1, keys.shape[3])
        q, _, _ = append(heads, keys, values, batch.slots, batch.positions, self.cos, self.sin)
        return attend(q, keys, values, batch.tables, batch.lengths, batch.starts).flatten(1)

    def logits(self, batch: Batch) -> Tensor:
        """Those that follow each sequence's last token. Only attention knows where one sequence ends."""
        x = self.model.embed(batch.tokens)
        for layer, (keys, values) in zip(self.model.layers, self.pool, strict=True):
            x = block(x, layer, partial(self.attention, keys=keys, values=values, batch=batch))
        return self.model.logits(gather(x, batch.last_rows))

    # endregion: forward

    def next_tokens(self, batch: Batch) -> Tensor:
        """Each row is sampled with its request's own settings and random number."""
        return sample(with_temperature(self.logits(batch), batch.temperature), batch.top_p, batch.u)[0]

    def graphed(self, shape: Shape) -> Graphed:
        """Only one graph runs at a time, so they share the memory for their activations.

        Capturing runs the step once more, and caching a token twice does no harm.
        """
        paged = weakref.proxy(self)  # a reference cycle would put off freeing the pages and the graphs
        return Graphed(lambda buffer: paged.next_tokens(Batch.viewing(buffer, shape)), self.graph_pool)

    # region: replay
    def __call__(self, chunks: Sequence[Chunk]) -> list[int]:
        shape = Shape.of(chunks, padded=self.pool.is_cuda)
        packed = pack(chunks, shape, self.page_size)
        if not self.pool.is_cuda:  # the emulator has no graphs
            return self.next_tokens(Batch.viewing(packed, shape)).tolist()[: len(chunks)]
        if shape not in self.graphs:
            self.graphs[shape] = self.graphed(shape), torch.empty_like(packed, device=self.pool.device)
        step, buffer = self.graphs[shape]
        buffer.copy_(packed, non_blocking=True)
        tokens = step(buffer)  # replays the graph, which its first call captures
        return tokens.tolist()[: len(chunks)]  # the host waits for the GPU here

    # endregion: replay
