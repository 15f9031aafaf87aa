import contextlib
import gc
import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TFREWRITE_RAISE_BUGS", "1")
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")

import older_releases  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402

# Two CPU devices, for MirroredStrategy. This must happen before TensorFlow starts its runtime.
with contextlib.suppress(RuntimeError):
    (_cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(_cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := older_releases.difference(item.nodeid):
            item.add_marker(pytest.mark.xfail(reason=reason))


@pytest.fixture(params=["keras", "tf_keras"])
def lib(request):
    """Each of the two Keras libraries, seeded."""
    module = pytest.importorskip(request.param)
    module.utils.set_random_seed(0)
    yield module
    tf.random.set_seed(None)


@pytest.fixture(autouse=True)
def _quick_garbage_collection():
    """Tracing makes millions of objects. Left alone, the collector spends minutes on those that earlier tests left."""
    gc.set_threshold(100_000)
    gc.freeze()
    yield
    gc.collect()


@pytest.fixture(scope="session")
def strategy():
    """One for all tests: the collective ops of a second one would clash with the first's."""
    return tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
