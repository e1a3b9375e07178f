"""Remakes the bundled graphs after a network's code has changed: `python -m keepsight_trackers.siamese.export`.

It needs onnx and onnxscript, which tracking does not.
"""

import onnx
import torch
from onnxscript.optimizer import remove_unused_nodes

from keepsight_trackers.siamese.networks.nanotrack import NanoTrackV2, NanoTrackV3
from keepsight_trackers.siamese.networks.network import SEARCH_SIDE, Network
from keepsight_trackers.siamese.networks.siamfc import FdSiamFc, SiamFc
from keepsight_trackers.siamese.networks.siamrpn import SiamRpn
from keepsight_trackers.siamese.networks.siamrpn_r50 import SiamRpnR50
from keepsight_trackers.siamese.published import BUNDLE
from keepsight_trackers.siamese.runtime import INPUTS

NETWORKS = (SiamRpn, NanoTrackV2, NanoTrackV3, FdSiamFc, SiamFc, SiamRpnR50)


def export(network: Network) -> onnx.ModelProto:
    """`forward` for one patch. Its weights are places in the state dict's tensors, laid end to end."""
    channels, side = network.kernel_shape
    patch = torch.zeros(1, SEARCH_SIDE, SEARCH_SIDE, 3, dtype=torch.uint8)
    example = patch, torch.zeros(1, 3, channels, side, side), torch.ones(1, 2)
    program = torch.onnx.export(
        network.eval(), example, input_names=INPUTS, dynamic_shapes=({}, {1: "passes"}, {}), optimize=False
    )
    assert program is not None
    # The exporter computes a bias of zeros for a convolution that has none, and onnxruntime then cannot fuse it.
    for node in program.model.graph:
        if node.op_type == "Conv" and (bias := node.inputs[2]) and not bias.is_initializer():
            node.replace_input_with(2, None)
    remove_unused_nodes(program.model)
    model = program.model_proto
    stored, offset = {tensor.name: tensor for tensor in model.graph.initializer}, 0
    for name, tensor in network.state_dict().items():
        if name in stored:
            onnx.external_data_helper.set_external_data(stored[name], "weights", offset, tensor.nbytes)
            stored[name].ClearField("raw_data")
        offset += tensor.nbytes
    model.graph.ClearField("value_info")
    # The exporter's notes hold paths on this machine.
    for part in (model, model.graph, *model.graph.node, *model.graph.input, *model.graph.output, *stored.values()):
        part.ClearField("metadata_props")
    return model


if __name__ == "__main__":
    for kind in NETWORKS:
        (BUNDLE / f"{kind.graph}.onnx").write_bytes(export(kind()).SerializeToString())
