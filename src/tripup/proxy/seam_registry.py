"""The seams, in the order in which the gateway offers them each request."""

from tripup.proxy.a2a_seam import A2aSeam
from tripup.proxy.background_seam import BackgroundSeam
from tripup.proxy.http_seam import HttpSeam
from tripup.proxy.mcp.seam import McpSeam
from tripup.proxy.model_seam import ModelSeam
from tripup.proxy.passthrough import PassthroughSeam
from tripup.proxy.python_seam import PythonSeam
from tripup.proxy.seam import SeamHandler

SEAMS: tuple[type[SeamHandler], ...] = (
    PythonSeam,  # first, since a request that a running tool makes is a part of that tool, whatever its kind
    McpSeam,
    BackgroundSeam,
    ModelSeam,
    A2aSeam,
    PassthroughSeam,
    HttpSeam,  # last, since it claims every request
)
