"""What the command has mitmproxy load.

mitmproxy puts a script's folder on sys.path, so this cannot live in proxy/, beside a module called socket.
"""

from llm_projector.proxy.addon import Projector
from llm_projector.proxy.supervised import Onward, Supervised

projector = Projector()
addons = [projector, Supervised(projector.runtime.shared), Onward(projector.runtime)]
