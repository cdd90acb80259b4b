import os
import subprocess
import sys


def test_warmup_reaches_the_kernels_before_anything_has_imported_them():
    script = """if True:
        import sys
        from tiletune import runtime
        assert "tiletune.kernels" not in sys.modules
        (choice,) = runtime.warmup([runtime.Workload.create("softmax", "fp16", (4, 64))], device="cpu")
        from tiletune.kernels import calling
        print(choice.match, calling._plan.cache_info().currsize)
    """
    env = os.environ | {"TRITON_INTERPRET": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=env, text=True).split() == [
        "default",
        "1",
    ]
