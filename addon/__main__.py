from llm_projector.proxy.addon import Projector

addons = [Projector()]
