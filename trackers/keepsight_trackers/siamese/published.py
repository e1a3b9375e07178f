"""The weights that Siamese trackers and their training can load, and where each is published."""

from pathlib import Path

from keepsight_trackers.weights import ByHand, OnHub, OnWeb, Weights

BUNDLE = Path(__file__).with_name("bundled")
_GITHUB = "https://raw.githubusercontent.com/"
_NANOTRACK = f"{_GITHUB}HonglinChu/SiamTrackers/248663fde6bf7c40190cf10ee396d5662919ecd3/NanoTrack/models/pretrained/"
_MMTRACKING = "https://download.openmmlab.com/mmtracking/sot/siamese_rpn/"

SIAMRPN = ByHand(
    name="siamrpn",
    file="siamrpn.safetensors",
    bundle=BUNDLE,
    how="install keepsight again, or make them with `keepsight train DATA --out FOLDER`",
    licence="Apache-2.0",
)
NANOTRACK = {
    version: OnWeb(
        name=f"nanotrack-{version}",
        address=_NANOTRACK,
        file=f"nanotrack{version}.pth",
        sha256=sha256,
        licence="Apache-2.0",
    )
    for version, sha256 in (
        ("v2", "938a320c560fd8c8d6a148a76a072bca29c529ce16591c9a2157859ee0ecc5e1"),
        ("v3", "4f0d25108385a67bdec5fa01ca37c74acb72343b53996dd645fe18b86e512e69"),
    )
}
SIAMFC = {
    "fd30": OnWeb(
        name="fdsiamfc-30",
        address=f"{_GITHUB}conquerhuang/FDSiamFC/0a6ce599fb5c5ffbd9491ec2f69f2aadb1b93e30/pretrained/",
        file="FDSiamfc_30.pth",
        sha256="5d3a5c108d3a41971e24e73643d12bcf77108cb43853f66ef922da121d4fb02c",
        licence="MIT",
    ),
    "huang": ByHand(
        name="siamfc-huang",
        file="siamfc_alexnet_e50.pth",
        how="download siamfc_alexnet_e50.pth into a FOLDER from the link in huanglianghua/siamfc-pytorch's README",
        licence="MIT",
    ),
}
R50 = {
    **{
        name: ByHand(
            name=model,
            file="model.pth",
            how=f"download them from the model zoo of STVIR/pysot as FOLDER/{model}/model.pth",
            licence="CC BY-SA 3.0",
        )
        for name, model in (("pysot", "siamrpn_r50_l234_dwxcorr"), ("pysot-otb", "siamrpn_r50_l234_dwxcorr_otb"))
    },
    **{
        f"mmtracking-{data}": OnWeb(
            name=f"mmtracking-r50-{data}",
            address=f"{_MMTRACKING}siamese_rpn_r50_1x_{data}/",
            file=f"siamese_rpn_r50_20e_{data}_{stamp}-{sha256}.pth",
            sha256=sha256,
            licence="Apache-2.0",
            on_request=True,
        )
        for data, stamp, sha256 in (("lasot", "20220420_181845", "dd0f151e"), ("otb100", "20220421_144232", "6b8f1730"))
    },
}
MOBILENET = OnHub(
    name="mobilenetv3_small_100.lamb_in1k",
    repository="timm/mobilenetv3_small_100.lamb_in1k",
    revision="76b303ec28c466e9df37f4745dfb7aef20ab87ae",
    sha256="46d2c063b18125884c48937afa4c49e18128869e52e8db96df48bf0a4d7ff697",
    on_request=True,
    licence="Apache-2.0",
)


def encoders_for(network: Weights) -> Weights:
    """The file that holds a network's encoders, one for each kind of dropout."""
    return ByHand(
        name=f"{network.name}-encoders",
        file=f"{network.name}-encoders.safetensors",
        bundle=BUNDLE,
        how="use aggregate=explicit, or make them with `keepsight train DATA --encoders-for TRACKER --out FOLDER`",
        licence="Apache-2.0",
    )
