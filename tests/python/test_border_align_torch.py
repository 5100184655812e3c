"""BorderAlign inside PyTorch's machinery."""

import copy
import datetime

import pytest
import torch

import boxwright as bw
from boxwright.torch import BorderAlign, _operator, border_align


def operands(n=2, c=3, h=5, w=6, k=7, dtype=torch.float32):
    generator = torch.Generator().manual_seed(n + k)
    input = torch.randn(n, 4 * c, h, w, dtype=dtype, generator=generator).requires_grad_()
    return input, torch.rand(n, k, 4, dtype=dtype, generator=generator) * 8 - 1.5


class Branch(torch.nn.Module):
    """As in BorderDet's head."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.widen = torch.nn.Conv2d(12, 16, 1)
        self.align = BorderAlign(4)

    def forward(self, features, boxes):
        return self.align(self.widen(features), boxes).permute(0, 3, 1, 2).flatten(1, 2)


def gradients(model, *arguments):
    return torch.autograd.grad(model(*arguments).square().mean(), list(model.parameters()))


def test_it_is_called_as_in_mmcv_and_drivingsdk():
    input, boxes = operands()
    want = border_align(input, boxes, 3)
    assert want.shape == (2, 3, 7, 4)
    assert want.is_contiguous()
    assert torch.equal(border_align(input=input, boxes=boxes, pool_size=3), want)
    assert torch.equal(border_align(feature_map=input, rois=boxes, pooled_size=3), want)
    assert torch.equal(BorderAlign(pool_size=3)(input=input, boxes=boxes), want)
    assert repr(BorderAlign(3)) == "BorderAlign(pool_size=3)"
    with pytest.raises(TypeError, match="exactly one of boxes and rois"):
        border_align(input, boxes, 3, rois=boxes)
    with pytest.raises(ValueError, match="input is on cpu but the boxes are on meta"):
        border_align(input, boxes.to("meta"), 3)


def test_gradcheck():
    input, boxes = operands(c=2, dtype=torch.float64)
    assert torch.autograd.gradcheck(lambda x: border_align(x, boxes, 3), input)


def test_boxes_get_no_gradient_and_a_second_derivative_is_refused():
    input, boxes = operands()
    loss = border_align(input, boxes.requires_grad_(), 3).square().sum()
    first, of_boxes = torch.autograd.grad(
        loss, [input, boxes], create_graph=True, allow_unused=True
    )
    assert of_boxes is None
    with pytest.raises(bw.Error, match="no second derivative"):
        first.sum().backward()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last], ids=str)
def test_opcheck(layout):
    input, boxes = operands()
    input = input.detach().contiguous(memory_format=layout).requires_grad_()
    torch.library.opcheck(torch.ops.boxwright.border_align.default, (input, boxes, 3))
    output, argmax = torch.ops.boxwright.border_align(input, boxes, 3)
    torch.library.opcheck(
        torch.ops.boxwright.border_align_backward.default,
        (output.detach(), boxes, argmax, 3, 5, 6, layout == torch.channels_last),
    )
    assert torch.autograd.grad(output.sum(), input)[0].is_contiguous(memory_format=layout)


def test_backward_keeps_only_the_boxes_and_a_byte_per_result():
    input, boxes = operands()
    output = border_align(input, boxes, 255)
    saved = [(x.dtype, x.shape) for x in output.grad_fn.saved_tensors]
    assert saved == [(boxes.dtype, boxes.shape), (torch.uint8, output.shape)]


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)
def test_autocast_keeps_the_boxes_precise(dtype):
    features, boxes = operands()
    model = Branch()
    with torch.autocast("cpu", dtype):
        narrow = model.widen(features)
        output = model.align(narrow, boxes)
    assert torch.equal(output, border_align(narrow.float(), boxes, 4).to(dtype))
    assert torch.autograd.grad(output.sum(), features)[0].any()


@pytest.mark.parametrize("backend", ["aot_eager", pytest.param("inductor", marks=pytest.mark.slow)])
def test_compile_makes_one_graph_for_all_sizes(backend):
    model = Branch()
    compiled = torch.compile(model, fullgraph=True, dynamic=True, backend=backend)
    with torch._dynamo.config.patch(error_on_recompile=True):
        torch._dynamo.reset()
        for case in (operands(), operands(n=3, h=9, w=8, k=11)):
            torch.testing.assert_close(gradients(compiled, *case), gradients(model, *case))


@pytest.mark.parametrize("strict", [False, True])
def test_export_keeps_the_operator(strict):
    model = Branch()
    n, h, w, k = (torch.export.Dim(name, min=2) for name in "nhwk")
    program = torch.export.export(
        model, operands(), dynamic_shapes=({0: n, 2: h, 3: w}, {0: n, 1: k}), strict=strict
    )
    assert torch.ops.boxwright.border_align.default in [node.target for node in program.graph.nodes]
    other = operands(n=3, h=9, w=8, k=11)
    torch.testing.assert_close(program.module()(*other), model(*other))


def test_other_devices_take_the_composition(monkeypatch):
    assert not _operator.runs_on(torch.device("mps"))
    monkeypatch.setattr(torch.version, "hip", None)
    assert _operator.runs_on(torch.device("cuda"))
    monkeypatch.setattr(torch.version, "hip", "6.4")
    assert not _operator.runs_on(torch.device("cuda"))

    want = gradients(Branch(), *operands())
    monkeypatch.setattr(_operator, "runs_on", lambda device: False)
    monkeypatch.delattr(_operator, "border_align")
    torch.testing.assert_close(gradients(Branch(), *operands()), want)


def distributed_step(rank, store):
    torch.distributed.init_process_group(
        "gloo", f"file://{store}", datetime.timedelta(seconds=120), world_size=2, rank=rank
    )
    features, boxes = operands(n=4)
    alone = Branch()
    together = torch.nn.parallel.DistributedDataParallel(copy.deepcopy(alone))
    together(features[rank::2], boxes[rank::2]).square().mean().backward()
    found = tuple(parameter.grad for parameter in together.parameters())
    torch.testing.assert_close(found, gradients(alone, features, boxes))
    torch.distributed.destroy_process_group()


def test_two_processes_give_the_gradients_of_one(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(distributed_step, (tmp_path / "store",), nprocs=2)
