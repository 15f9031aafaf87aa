import collections
import contextlib
import gc
import os
import types

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TFREWRITE_RAISE_BUGS", "1")
os.environ["TFREWRITE_CACHE"] = "off"
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
os.environ.setdefault("CUDA_VISIBLE_DEVICES", "")

import numpy as np  # noqa: E402
import older_releases  # noqa: E402
import pytest  # noqa: E402
import tensorflow as tf  # noqa: E402

# A host and two replicas, for the strategies. This must happen before TensorFlow starts its runtime.
with contextlib.suppress(RuntimeError):
    (_cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(_cpu, [tf.config.LogicalDeviceConfiguration()] * 3)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.nodeid.startswith("tests/rules/"):
            item.add_marker(pytest.mark.slow)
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


@pytest.fixture(scope="session")
def tpu_strategy():
    """TensorFlow's real class over two CPU devices, with a plain object for a resolver, so nothing is contacted.

    It makes real TPU variables and traces `strategy.run`, but can't execute it.
    """
    prefix = "/job:localhost/replica:0/task:0/device:"
    cores = [types.SimpleNamespace(name=f"{prefix}TPU:{i}") for i in range(2)]
    system = types.SimpleNamespace(devices=cores, num_cores=2, num_hosts=1, num_of_cores_per_host=2, topology=None)
    resolver = types.SimpleNamespace(get_tpu_system_metadata=lambda: system, cluster_spec=lambda: None, environment="")
    made = tf.distribute.TPUStrategy(resolver)
    devices = [f"{prefix}CPU:1", f"{prefix}CPU:2"]
    made.extended._tpu_devices = np.array([[device] for device in devices], object)
    made.extended._device_input_worker_devices = collections.OrderedDict({prefix + "CPU:0": devices})
    return made
