"""What the rules for GPUs and installations make of a message's values."""

import pytest

from tests.support.analysis import program
from tests.support.project import Project

OLD_MEMORY = (
    "RuntimeError: CUDA out of memory. Tried to allocate {} (GPU 0; 16.00 GiB total capacity; "
    "{} GiB already allocated; {} free; {} GiB reserved in total by PyTorch)"
)
NEW_MEMORY = (
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate {}. GPU 0 has a total capacity "
    "of 16.00 GiB of which {} is free. Of the allocated memory {} GiB is allocated by PyTorch, and "
    "{} is reserved by PyTorch but unallocated."
)
FULL = NEW_MEMORY.format("512.00 MiB", "90.00 MiB", "15.20", "100.00 MiB")
CAPABILITY = (
    "x.py:1: UserWarning: \nGPU with CUDA capability sm_{} is not compatible with the current "
    "PyTorch installation.\nThe current PyTorch install supports CUDA capabilities sm_75 sm_90."
)


def log_for(error, code="step()", line=1, path="/job/train.py"):
    frame = f'  File "{path}", line {line}, in <module>\n    {code}\n'
    return f"Traceback (most recent call last):\n{frame}{error}\n"


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (FULL, "tensors take 15.2 GiB of the GPU's 16 GiB"),
        (OLD_MEMORY.format("20.00 MiB", "14.90", "3.00 MiB", "15.10"), "lower the batch size"),
        (NEW_MEMORY.format("40.00 GiB", "14.00 GiB", "1.00", "0 bytes"), "one tensor needs 40 GiB"),
        (NEW_MEMORY.format("64.00 MiB", "8.00 MiB", "2.00", "10.00 MiB"), "another process"),
        (OLD_MEMORY.format("64.00 MiB", "2.00", "0 bytes", "2.10"), "13.9 GiB of the GPU's"),
        (NEW_MEMORY.format("1.00 GiB", "200.00 MiB", "10.00", "5.00 GiB"), "5 GiB spare"),
        (OLD_MEMORY.format("1.00 GiB", "10.00", "200.00 MiB", "15.00"), "5 GiB spare"),
        ("RuntimeError: CUDA out of memory.", "the GPU is out of memory"),
        (
            "RuntimeError: The NVIDIA driver on your system is too old (found version 11040).",
            "11.4",
        ),
        ("RuntimeError: The NVIDIA driver on your system is too old (found version 9020).", "9.2"),
        ("RuntimeError: Invalid device string: 'cuda: 1'", "write `cuda:1`"),
        ("RuntimeError: Invalid device string: 'cuda:0,1'", "one GPU"),
        ("RuntimeError: \"addmm_impl_cpu_\" not implemented for 'Half'", "in float32"),
        ("RuntimeError: cuDNN error: CUDNN_STATUS_ALLOC_FAILED", "probably full"),
    ],
)
def test_the_values_decide_the_advice(error, words, tmp_path):
    [finding] = Project(tmp_path, "").explain(log_for(error))
    assert words in finding.message


@pytest.mark.parametrize(("gpu", "words"), [(120, "12.0, and this build"), (61, "6.1, too old")])
def test_the_error_takes_the_gpu_from_the_warning_before_it(gpu, words, tmp_path):
    warning = CAPABILITY.format(gpu).replace("x.py", "/venv/site-packages/torch/cuda/__init__.py")
    error = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    [finding] = Project(tmp_path, "").explain(f"{warning}\n{log_for(error)}")
    assert words in finding.message
    assert not finding.crash.is_warning


@pytest.mark.parametrize(
    "log",
    [
        log_for(
            "ImportError: libcublas.so.10.0: cannot open shared object file",
            path="/venv/site-packages/tensorflow/python/pywrap.py",
        ),
        log_for("ImportError: DLL load failed while importing cv2"),
        log_for(
            "cupy.cuda.runtime.CUDARuntimeError: cudaErrorIllegalAddress: an illegal memory access"
        ),
        "8/8 [==============================] - 1s 2ms/step - loss: nan\n",
    ],
)
def test_other_libraries_get_no_advice(log, tmp_path):
    assert Project(tmp_path, "").explain(log) == []


def test_a_full_gpu_points_to_a_leak_in_the_source(tmp_path):
    source = program("""
        model = nn.Linear(2, 1)
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        losses = []
        for step in range(100000):
            loss = model(torch.ones(2)).sum()
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss)
        print(len(losses))
    """)
    project = Project(tmp_path, source)
    [finding] = project.explain(log_for(FULL, "loss.backward()", 10, project.script))
    assert (finding.rule, finding.span.start.line) == ("out-of-memory", 10)
    assert [note.span.start.line for note in finding.related] == [12]


def test_nan_lands_on_the_forward_call(tmp_path):
    source = program("""
        torch.autograd.set_detect_anomaly(True)
        root = torch.zeros(2, requires_grad=True).sqrt()
        (root * 0).sum().backward()
    """)
    finding = Project(tmp_path, source).crash()
    assert (finding.rule, finding.span.start.line) == ("nan-in-backward", 5)
    assert "`Sqrt`" in finding.message


@pytest.mark.parametrize(
    ("rest", "has_fix"), [("x = torch.ones(2).to(device)", True), ("torch.ones(2).cuda()", False)]
)
def test_the_device_is_chosen_at_run_time_only_if_that_is_enough(rest, has_fix, tmp_path):
    project = Project(tmp_path, program(f'device = "cuda"\ntorch.ones(1, device=device)\n{rest}\n'))
    error = "AssertionError: Torch not compiled with CUDA enabled"
    log = log_for(error, "torch.ones(1, device=device)", 5, project.script)
    [finding] = project.explain(log)
    assert bool(finding.fixes) == has_fix
    for fix in finding.fixes:
        project.apply(fix)
        project.assert_runs()
