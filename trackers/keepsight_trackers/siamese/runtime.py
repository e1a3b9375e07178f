"""A network on a CPU, in onnxruntime: its exported graph, which holds no weights, is given the module's."""

import functools

import onnxruntime
import torch
from torch import Tensor

from keepsight_trackers.siamese.networks.network import Network
from keepsight_trackers.siamese.published import BUNDLE

INPUTS = ("patch", "kernels", "size")


class Exported:
    """Stands in for a network's `forward`, on one thread. Get one from `exported`, so that weights are held once."""

    def __init__(self, network: Network, passes: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = 1, 3
        options.add_free_dimension_override_by_name("passes", passes)
        weights = b"".join(tensor.numpy().tobytes() for tensor in network.state_dict().values())
        options.add_external_initializers_from_files_in_memory(["weights"], [weights], [len(weights)])
        graph = (BUNDLE / f"{network.graph}.onnx").read_bytes()
        self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])

    def __call__(self, *inputs: Tensor) -> Tensor:
        """The graph takes one patch at a time, which is fastest."""
        arrays = dict(zip(INPUTS, (each.numpy() for each in inputs), strict=True))
        feeds = ({name: array[i : i + 1] for name, array in arrays.items()} for i in range(len(inputs[0])))
        return torch.cat([torch.from_numpy(self._session.run(None, feed)[0]) for feed in feeds])


exported = functools.lru_cache(16)(Exported)
