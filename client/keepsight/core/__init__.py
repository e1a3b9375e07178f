"""All that `keepsight.client` and `keepsight.aio` share. Nothing here waits: those two only carry messages.

A frame passes through these in turn, and its answer comes back the same way:

    pipeline   `stream` only: a window of frames in flight, and their results in order
    calls      makes the request, and reads its response as a `Result`
    exchange   matches responses to requests, over one gRPC stream after another

`recall` keeps what it takes to restart targets, and `compression` says whether pixels travel as JPEG.
"""
