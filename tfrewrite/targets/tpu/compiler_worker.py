"""Compiles the StableHLO on standard input for the TPU topology named first, and writes JSON to the file named second.

`tpu_compiler` runs it as a script: libtpu can't share a process with TensorFlow, and may be in another environment.
"""

import json
import sys
from typing import Any


def compiled(program: str, topology: str) -> dict[str, Any]:
    import jax
    from jax.experimental import topologies
    from jax.extend.backend import get_compile_options
    from jax.extend.mlir import ir
    from jax.interpreters.mlir import make_ir_context
    from jaxlib.xla_client import DeviceList

    # TensorFlow joins the two cores of a v4 chip into one device.
    joined = {"chip_config_name": "megacore"} if topology.startswith("v4:") else {}
    device = topologies.get_topology_desc(topology, "tpu", **joined).devices[0]
    options = get_compile_options(num_replicas=1, num_partitions=1, device_assignment=[[device.id]])
    try:
        with make_ir_context():
            executable = device.client.compile(ir.Module.parse(program), DeviceList((device,)), options)
    except jax.errors.JaxRuntimeError as error:
        return {"refusal": str(error)}
    memory = executable.get_compiled_memory_stats()
    parts = (memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.temp_size_in_bytes)
    return {
        "bytes": sum(parts) + memory.generated_code_size_in_bytes - memory.alias_size_in_bytes,
        "seconds": executable.cost_analysis().get("optimal_seconds"),
    }


if __name__ == "__main__":
    with open(sys.argv[2], "w", encoding="utf-8") as answer:
        json.dump(compiled(sys.stdin.read(), sys.argv[1]), answer)
