"""A U-Net whose nearest-neighbour upsampling has no gradient under XLA."""

import importlib.metadata
import sys

import numpy as np
import tensorflow as tf
import tf_keras as keras

import tfrewrite

# The tensorflow-tpu wheel has no XLA for the CPU. There, its TPU lowering judges, and the numbers come from the CPU.
TARGET = "tpu" if any(importlib.metadata.distributions(name="tensorflow-tpu")) else "xla"


def unet(jit_compile: bool) -> keras.Model:
    keras.utils.set_random_seed(0)
    image = keras.Input((16, 16, 3))
    skip = keras.layers.Conv2D(4, 3, padding="same", activation="relu")(image)
    low = keras.layers.Conv2D(8, 3, padding="same", activation="relu")(keras.layers.MaxPooling2D()(skip))
    joined = keras.layers.Concatenate()([keras.layers.UpSampling2D(name="upsample")(low), skip])
    model = keras.Model(image, keras.layers.Conv2D(1, 1, activation="sigmoid")(joined))
    model.compile(keras.optimizers.SGD(0.5), "binary_crossentropy", jit_compile=jit_compile)
    return model


def losses(model: keras.Model) -> list[float]:
    images = np.random.default_rng(0).uniform(size=(16, 16, 16, 3)).astype("float32")
    masks = (images[..., :1] > 0.5).astype("float32")
    return model.fit(images, masks, batch_size=8, epochs=3, shuffle=False, verbose=0).history["loss"]


def failure() -> str:
    if TARGET == "tpu":  # This wheel's TPU lowering has the op, so there is no error to show here.
        (finding,) = tfrewrite.check(unet(jit_compile=False), TARGET).findings
        return f"{finding.op}: {finding.reason}"
    try:
        losses(unet(jit_compile=True))
    except tf.errors.OpError as error:
        return error.message[error.message.find("No registered") :].partition("{")[0]
    sys.exit("The original was expected to fail.")


def main() -> None:
    print("Before:", failure())

    fixed = tfrewrite.fix(unet(jit_compile=False), target=TARGET)
    print(tfrewrite.explain(fixed))

    got, want = losses(fixed), losses(unet(jit_compile=False))
    np.testing.assert_allclose(got, want, rtol=1e-5)
    print(f"After: losses for {TARGET} are {np.round(got, 6)}; the original's without XLA are {np.round(want, 6)}.")


if __name__ == "__main__":
    main()
