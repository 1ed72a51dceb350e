"""A kernel is some nodes that are worked out together, a tile at a time. Here is what that costs, by formula."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from math import ceil, lcm

from ..model.machine import SUM_BYTES, Machine
from ..model.product import Product
from ..model.tiles import Tile, sides
from .graph import PRODUCTS, Node, Tensor

# Which part of each input a tile of the result needs. Any other input is needed at the same place: "tile".
ROLES = {
    **dict.fromkeys(PRODUCTS, ("left", "right")),
    "rmsnorm": ("tile", "gain"),
    "rope": ("tile", "table", "table"),
    "attention": ("query", "key", "value"),
}
Use = tuple[Tensor, str]


def uses(node: Node) -> list[Use]:
    return list(zip(node.inputs, ROLES.get(node.op, ("tile",) * len(node.inputs)), strict=True))


@dataclass(frozen=True)
class Kernel:
    nodes: tuple[Node, ...]
    stores: tuple[Tensor, ...]  # the results that something outside it needs

    def __str__(self) -> str:
        return ", ".join(node.output.name for node in self.nodes)

    @cached_property
    def made(self) -> set[Tensor]:
        return {node.output for node in self.nodes}

    @cached_property
    def loads(self) -> list[Use]:
        return list(
            dict.fromkeys(use for node in self.nodes for use in uses(node) if use[0] not in self.made)
        )

    @cached_property
    def products(self) -> list[Node]:
        return [node for node in self.nodes if node.op in PRODUCTS]

    @property
    def attention(self) -> Node | None:
        return next((node for node in self.nodes if node.op == "attention"), None)

    @property
    def shape(self) -> tuple[int, int]:
        return self.nodes[0].output.shape

    @property
    def depth(self) -> int:
        """The length of its products' sums, or 0 if it has none."""
        return self.products[0].inputs[0].cols if self.products else 0

    def is_legal(self) -> bool:
        """Whether one tile of every result can be made with no other tile of any."""
        same_shape = len({node.output.shape for node in self.nodes}) == 1
        same_depth = len({node.inputs[0].cols for node in self.products}) <= 1
        local = all(
            role == "tile" for node in self.nodes for tensor, role in uses(node) if tensor in self.made
        )
        return same_shape and same_depth and local and (self.attention is None or len(self.nodes) == 1)

    def tiles(self, machine: Machine) -> list[Tile]:
        """RoPE needs whole heads in a tile, and RMSNorm whole rows."""
        if self.attention:
            return self.attention.detail.tiles(machine)
        rows, cols = self.shape
        whole = [
            2 * tensor.cols if role == "table" else cols
            for tensor, role in self.loads
            if role in ("table", "gain")
        ]
        most_m, most_n, most_k = machine.largest_tile or (None,) * 3
        heights = sides(rows, machine.rows if self.products else 1, most_m)
        widths = sides(cols, lcm(machine.cols, *whole), None if whole else most_n)
        depths = sides(self.depth, machine.rows, most_k) if self.products else [0]
        return [Tile(m, n, k) for m in heights for n in widths for k in depths]

    def footprint(self, tile: Tile, machine: Machine) -> int:
        """Bytes of SRAM. What is loaded or summed has a copy for each buffer, and any other result has one."""
        if self.attention:
            return self.attention.detail.footprint(tile, machine)
        m, n, k = tile
        parts = {"left": m * k, "right": k * n, "tile": m * n, "gain": n}
        loaded = sum(m * tensor.cols if role == "table" else parts[role] for tensor, role in self.loads)
        results = len(self.nodes) + (machine.buffers - 1) * len(self.products)
        return machine.buffers * loaded * machine.element_bytes + results * m * n * SUM_BYTES

    def reads(self, tile: Tile, machine: Machine) -> Counter[str]:
        """Bytes from DRAM, by tensor."""
        rows, cols = self.shape
        elements = {"tile": rows * cols, "gain": cols * ceil(rows / tile.m)}
        if self.attention:
            elements |= zip(ROLES["attention"], self.attention.detail.reads(tile), strict=True)
        if self.products:
            elements |= zip(ROLES["matmul"], Product(rows, cols, self.depth).reads(tile), strict=True)
        found: Counter[str] = Counter()
        for tensor, role in self.loads:
            count = rows * tensor.cols * ceil(cols / tile.n) if role == "table" else elements[role]
            found[tensor.name] += count * machine.element_bytes
        return found

    def writes(self, machine: Machine) -> Counter[str]:
        return Counter(
            {tensor.name: tensor.rows * tensor.cols * machine.element_bytes for tensor in self.stores}
        )

    def traffic(self, tile: Tile, machine: Machine) -> int:
        return self.reads(tile, machine).total() + self.writes(machine).total()
