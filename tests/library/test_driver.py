"""Launches through the driver: modules, streams, launch attributes and the quick path's refusals."""

import threading

import pytest
import torch
from helpers import BOTH_DEVICES, DOUBLE_CU, kernel_from

from kernelbook import Kernel
from kernelbook.base.errors import PastLimit, Refused, Unsupported
from kernelbook.launch import device_of, nvrtc, pointer_table, tensor_map
from kernelbook.launch.device import t4_mode

KEPT = """
__device__ float kept[2];
static __device__ int calls;
__global__ void keep(const float* x) { kept[0] = *x, calls += 1; }
template <int N> __global__ void add(float*) { kept[1] += N, calls += 1; }
__global__ void fetch(float* out) { out[0] = kept[0], out[1] = kept[1], out[2] = calls; }
"""
ONLY_TEMPLATES = """
static __device__ float kept;
template <int N> __global__ void put() { kept = N; }
template <class T> __global__ void get(T* out) { *out = kept; }
"""
WHOLE_GRID = """
#include <cooperative_groups.h>
__global__ void rotate(int* x, int* out) {
  x[blockIdx.x] = blockIdx.x;
  cooperative_groups::this_grid().sync();
  out[blockIdx.x] = x[(blockIdx.x + 1) % gridDim.x];
}
__global__ void alone(int* x) { cooperative_groups::this_thread_block().sync(), *x = 1; }
"""


@BOTH_DEVICES
def test_a_files_kernels_and_instances_share_its_variables(tmp_path, device):
    keep = kernel_from(tmp_path, KEPT, "keep")
    add, fetch = (Kernel(keep.source.path, name) for name in ("add", "fetch"))
    out = torch.zeros(3, device=device)
    keep[1, 1](out + 7)
    for n in (1, 2, 1):
        add.of(n)[1, 1](out)
        keep[1, 1](out + 7)
    fetch[1, 1](out)
    assert out.tolist() == [7, 4, 7]


def test_the_compiler_says_what_a_launch_needs(tmp_path):
    source = kernel_from(tmp_path, WHOLE_GRID, "rotate").source
    built = nvrtc.build_together(source, ["rotate", "alone"], "compute_75")
    assert [(binary.cooperative, binary.variables) for binary in built.values()] == [(True, ()), (False, ())]
    source = kernel_from(tmp_path, ONLY_TEMPLATES, "put").source
    put, get = (nvrtc.build(source, name, "sm_75") for name in ("put<3>", "get<float>"))
    assert put.variables == get.variables and len(put.variables) == 1
    assert "st.global" in put.ptx and "ld.global" in get.ptx


@pytest.mark.parametrize(
    ("declared", "used", "shared"),
    [
        ("template <int N> struct T { static constexpr int A = N, B = 2 * N; };", "T<2>::A + T<2>::B", 0),
        ("struct T { static const int A = 3; };", "T::A", 0),
        ("static __device__ const int table[3] = {1, 5, 7};", "table[*x]", 0),
        ("__device__ const int* last;", "*last", 1),
        ("template <class V> struct Box { int n; }; __device__ Box<const int> box;", "box.n++", 1),
        ("struct T { static constexpr int A = 2; }; __device__ int counts[T::A];", "counts[*x]++", 1),
    ],
)
def test_constants_do_not_put_a_files_instances_in_one_module(tmp_path, declared, used, shared):
    """Each new instance would compile all the earlier ones again."""
    source = kernel_from(tmp_path, f"{declared}\n__global__ void use(int* x) {{ *x = {used}; }}").source
    assert len(nvrtc.build(source, "use", "compute_75").variables) == shared


@pytest.mark.gpu
def test_the_quick_path_keeps_every_refusal(tmp_path):
    launch, x = kernel_from(tmp_path, DOUBLE_CU)[1, 32], torch.ones(8, 8, device="cuda")
    for wrong in [
        (x.T, x, 4),
        (x.double(), x, 4),
        (x, x.cpu(), 4),
        (x, x, 2**31),
        (x, x, 0.5),
        (x, x),
        (x, x, x),
    ]:
        launch(x, x, 1)
        with pytest.raises(Refused):
            launch(*wrong)
    launch(x, x, 1)
    with pytest.raises(Refused, match="no backward pass"):
        launch(x.clone().requires_grad_(), x, 1)
    assert x[0, :2].tolist() == [2**8, 1]


@pytest.mark.gpu
def test_one_kernel_serves_threads_streams_and_t4_mode(tmp_path):
    kernel = kernel_from(tmp_path, "__global__ void arch(int* out) { *out += __CUDA_ARCH__; }")
    out = torch.zeros(1, dtype=torch.int32, device="cuda")
    kernel[1, 1](out)
    with t4_mode():
        kernel[1, 1](out)
    thread = threading.Thread(target=kernel[1, 1], args=(out,))
    thread.start()
    thread.join()
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        kernel[1, 1](out)
        assert out.item() == 750 + 30 * device_of(out).capability


@pytest.mark.gpu
def test_a_kernel_that_synchronizes_its_grid_is_launched_cooperatively(tmp_path):
    kernel, (x, out) = kernel_from(tmp_path, WHOLE_GRID, "rotate"), torch.zeros(2, 2**16, device="cuda").int()
    kernel[16, 1](x, out)
    assert out[:16].tolist() == [*range(1, 16), 0]
    with pytest.raises(PastLimit, match="more blocks than the GPU holds"):
        kernel[2**16, 1](x, out)


@pytest.mark.gpu
def test_hoppers_launches(tmp_path):
    """A cluster, with more than 48 KB of shared memory, launched programmatically, in a graph."""
    text = """
    // Needs: sm_90a
    __global__ void __cluster_dims__(2) ranks(unsigned* out, int last) {
      extern __shared__ unsigned smem[];
      asm volatile("griddepcontrol.wait;" ::: "memory");
      asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(smem[last]));
      out[blockIdx.x] += smem[last];
    }"""
    kernel, out = Kernel(kernel_from(tmp_path, text).source, pdl=True), torch.zeros(4, device="cuda").int()
    try:
        kernel[4, 1, 100_000](out, 24_999)
    except Unsupported as error:
        pytest.skip(str(error))
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(3):
            kernel[4, 1, 200_000](out, 49_999)
    graph.replay()
    assert out.tolist() == [0, 4, 0, 4]
    with pytest.raises(PastLimit, match="clusters"):
        kernel[3, 1, 4](out, 0)
    x = torch.zeros(64, 64, device="cuda")
    assert tensor_map(x, (8, 32)).encoded() is tensor_map(x, (8, 32)).encoded()
    assert tensor_map(x, (8, 32)).encoded() != tensor_map(x[1:], (8, 32)).encoded()


TABLE_AND_FLAGS = """
__global__ void relay(const long long* table, int* flags) {
  int* x = reinterpret_cast<int*>(table[blockIdx.x]);
  if (blockIdx.x + 1 < gridDim.x)
    while (!(*x = atomicAdd(flags + blockIdx.x + 1, 0))) continue;
  atomicExch(flags + blockIdx.x, ++*x);
}
"""


@BOTH_DEVICES
def test_cooperative_blocks_wait_for_later_ones_and_reach_tensors_through_a_table(tmp_path, device):
    relay = Kernel(kernel_from(tmp_path, TABLE_AND_FLAGS).source, cooperative=True)
    *tensors, flags = (torch.zeros(n, dtype=torch.int32, device=device) for n in (1, 1, 1, 3))
    relay[3, 1](pointer_table(tensors), flags)
    assert [x.item() for x in tensors] == [3, 2, 1]
    with pytest.raises(Refused, match="contiguous"):
        pointer_table([flags[::2]])
