"""An ImageDataGenerator feeds a worker in another process, as it must feed a TPU's host."""

import subprocess
import sys

import numpy as np
import tensorflow as tf

import tfrewrite

WORKER = """
import sys, tensorflow as tf
service = tf.data.experimental.service
worker = service.WorkerServer(service.WorkerConfig(sys.argv[1], worker_address="localhost:%port%"))
sys.stdin.read()
"""


def main() -> None:
    service = tf.data.experimental.service
    dispatcher = service.DispatchServer()
    address = dispatcher.target.partition("://")[2]
    remotely = service.distribute("parallel_epochs", dispatcher.target)

    x = np.random.default_rng(0).uniform(0, 255, (100, 32, 32, 3)).astype("float32")
    y = np.arange(100)
    generator = tf.keras.preprocessing.image.ImageDataGenerator(
        rescale=1 / 255, rotation_range=20, width_shift_range=0.1, zoom_range=0.2, horizontal_flip=True
    )
    batches = generator.flow(x, y, batch_size=32)

    command = [sys.executable, "-c", WORKER, address]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as worker:
        try:
            specs = tf.TensorSpec([None, 32, 32, 3]), tf.TensorSpec([None], tf.int64)
            original = tf.data.Dataset.from_generator(lambda: batches, output_signature=specs)
            try:
                next(iter(original.apply(remotely)))
                sys.exit("The original was expected to fail on the worker.")
            except tf.errors.OpError as error:
                print("Before:", next(line for line in error.message.splitlines() if "callback" in line)[-120:])

            fixed = tfrewrite.fix(batches, target="tpu")
            print(tfrewrite.explain(fixed))
            labels = [batch_y.numpy() for _, batch_y in fixed.apply(remotely)]
        finally:
            worker.kill()
    if sorted(np.concatenate(labels)) != list(y):
        sys.exit("The worker did not give each sample once.")
    print(f"After: the worker gave one epoch, in batches of {[len(batch) for batch in labels]}.")


if __name__ == "__main__":
    main()
