"""Which edits to a template's headers leave its code the same, whatever its arguments."""

import pytest

from kernelbook.launch.source import Source
from kernelbook.measure.used_code import used_code

INLINE = "__device__ __forceinline__"
HALVED = f"{INLINE} float half_of_it(float x) {{ return x / 2; }}\n"
SHIFTED = f"{INLINE} float one_past_half(int x) {{ return half_of_it(x) + 1; }}\n"
FOR_INTS = f"{INLINE} float half_of_it(int x) {{ return x / 2; }}\n"
SPARE = f"{INLINE} void spare_part() {{}}\n"
FILES = {
    "first.cuh": f"""#pragma once
#include <cuda_fp16.h>
/* top */
{HALVED}
template <class T> {INLINE} T twice_of_it(T x) {{ return 2 * x; }}
struct Boxed {{
  float value;
  /* member */
}};
/* first */
""",
    "second.cuh": f'#pragma once\n#include "first.cuh"\n{SHIFTED}/* second */\n',
    "kernel.cu": """#include "second.cuh"
#include "first.cuh"
/* file */
template <class T> __global__ void apply(T* x) { *x = one_past_half(twice_of_it(*x)); }
""",
}


def code(folder, places):
    """With some text at each of the comments that it names. Any other key is text to replace."""
    for name, text in FILES.items():
        for place, new in places.items():
            old = f"/* {place} */" if place.isalpha() else place
            assert any(old in other for other in FILES.values())
            text = text.replace(old, new)
        (folder / name).write_text(text)
    return used_code(Source.read(folder / "kernel.cu"))


def moved(**both):
    """`one_past_half` goes from the second header to the start of the file."""
    return both, both | {SHIFTED: "", "file": SHIFTED}


SAME = {
    "unused": ({}, {"first": SPARE}),
    "unused_template": ({}, {"first": f"template <int N> {SPARE}"}),
    "unused_member": ({}, {"member": SPARE}),
    "used_by_unused": ({}, {"first": f"{SPARE}{INLINE} void spare_user() {{ spare_part(); }}"}),
    "moved": moved(second="constexpr int BETWEEN = 1;"),
    "moved_to_another_header": ({"first": "struct Gap;"}, {SHIFTED: "", "first": f"{SHIFTED}struct Gap;"}),
}
PASTES = "#define CALL(a, b) a##b()\n__device__ void run() { CALL(spare_, part); }"
CALLER = "__device__ void run() { spare_part(); }"
OPERATOR = f"{INLINE} Boxed operator/(Boxed a, int b) {{ return a; }}"
DIFFERENT = {
    "used": ({}, {"x / 2": "x / 3"}),
    "used_template": ({}, {"2 * x": "3 * x"}),
    "overload": ({}, {"first": FOR_INTS}),
    "specialization": ({}, {"first": f"template <> {INLINE} int twice_of_it<int>(int x) {{ return x; }}"}),
    "deduced_specialization": ({}, {"first": f"template <> {INLINE} int twice_of_it(int x) {{ return x; }}"}),
    "operator": ({}, {"first": OPERATOR}),
    "conversion": ({}, {"member": f"{INLINE} operator unusual_type() const {{ return value; }}"}),
    "constructor": ({}, {"member": f"{INLINE} Boxed() {{ value = 1; }}"}),
    "virtual": ({}, {"member": f"{INLINE} virtual void spare_part() {{}}"}),
    "field": ({}, {"member": "float spare_part;"}),
    "range_for": ({}, {"member": f"{INLINE} float* begin() {{ return &value; }}"}),
    "called_by_cuda": ({}, {"first": f"{INLINE} float __half2float(int x) {{ return x; }}"}),
    "called_by_a_library": ({"top": "#include <cub/cub.cuh>"}, {"top": "#include <cub/cub.cuh>", "member": SPARE}),
    "pasted_name": ({"first": SPARE, "file": PASTES}, {"first": SPARE.replace("{}", "{ __trap(); }"), "file": PASTES}),
    "directive_in_unused": ({}, {"first": SPARE.replace("{}", "{\n#define half_of_it twice_of_it\n}")}),
    "moved_past_an_overload": moved(second=FOR_INTS),
    "moved_past_an_operator": moved(second=OPERATOR),
    "moved_past_a_macro": moved(second="#define half_of_it twice_of_it"),
    "moved_past_a_using": moved(second="using namespace other;"),
    "moved_past_a_use": ({"first": FOR_INTS}, {"second": FOR_INTS}),
    "moved_past_a_builtins_use": ({"member": CALLER, "top": SPARE}, {"member": CALLER, "first": SPARE}),
    "moved_into_a_struct": ({}, {HALVED: "", "member": HALVED}),
    "moved_into_a_condition": ({"first": "#if 0\n#endif"}, {SHIFTED: "", "first": f"#if 0\n{SHIFTED}#endif"}),
}  # fmt: skip


@pytest.mark.parametrize("name", SAME | DIFFERENT)
def test_an_edit_is_seen_unless_it_cannot_matter(name, tmp_path):
    before, after = (SAME | DIFFERENT)[name]
    assert (code(tmp_path, before) == code(tmp_path, after)) == (name in SAME)
