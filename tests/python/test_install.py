"""A new user's first steps: outside the checkout, in a fresh environment, with the README's lines."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download
from support import SOURCE, blocks


def run(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def wheel():
    (path,) = (SOURCE / "build/dist").glob("*.whl")
    assert "-py3-none-manylinux" in path.name
    return str(path)


def git_url():
    """Of the files as they are now, committed or not."""
    for name in run("git", "ls-files", "-coz", "--exclude-standard", cwd=SOURCE).split("\0"):
        if (SOURCE / name).is_file():
            Path("clone", name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(SOURCE / name, Path("clone", name))
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Copy"]):
        run("git", *command, cwd="clone")
    return f"git+{Path('clone').resolve().as_uri()}"


def install(name, *requirements):
    """Returns the new environment's bin/."""
    folder = Path(name).resolve()
    run(sys.executable, "-m", "venv", folder)
    run(folder / "bin/pip", "install", "--quiet", "--no-compile", *requirements)
    return folder / "bin"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_first_steps(source):
    programs = install("my env", source(), "huggingface_hub")
    (lines,) = (text for language, text in blocks("README.md") if language == "python")
    assert len(lines.splitlines()) == 5
    run(programs / "python", "-c", lines + "import numpy; numpy.savez('run.npz', outputs[0], **feed)")
    feed = dict(np.load("run.npz"))
    got = feed.pop("arr_0")
    peer = onnxruntime.InferenceSession(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    expected = peer.run(None, feed)[0]
    assert np.abs(got - expected).max() <= 1e-4 * np.abs(expected).max()
    assert "last_hidden_state" in run(programs / "gpufuse", "info", "minilm.gfb")

    prefix = run(programs / "python", "-m", "gpufuse", "--prefix").strip()
    shutil.copytree(SOURCE / "bundles", "app")
    run("cmake", "-S", "app", "-B", "app/build", f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", "app/build")
    drawing = "".join(f"[{line}]\n" for line in run("app/build/demo", "app/build/outline.gfb").splitlines()[-16:])
    assert drawing == (SOURCE / "tests/package/outline.txt").read_text()


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="the extra's driver is for x86-64")
def test_the_extra_serves_a_machine_without_a_driver():
    Path("no-drivers").mkdir()
    bare = {name: value for name, value in os.environ.items() if not name.startswith("OCL_ICD")}
    bare["OCL_ICD_VENDORS"] = str(Path("no-drivers").resolve())
    programs = install("env", f"{wheel()}[cpu]")
    script = """if True:
        import sys, gpufuse
        bundle = gpufuse.compile(sys.argv[1], "net.gfb", dims={"batch": 1, "width": 2}, device=0)
        session = gpufuse.InferenceSession(bundle)
        print(session.device.platform, session.run(None, {"counts": [[1, 2]], "factor": 3})[0])
    """
    model = SOURCE / "tests/driver/models/scale.onnxtxt"
    assert run(programs / "python", "-c", script, model, env=bare) == "Intel(R) OpenCL [[4 7]]\n"
    assert "Intel(R) OpenCL" in run(programs / "gpufuse", "devices", env=bare)
    shutil.rmtree(programs.parent)  # pytest would keep its 800 MB
