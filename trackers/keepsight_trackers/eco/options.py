from keepsight_trackers.options import Options


class EcoHcOptions(Options):
    pass
