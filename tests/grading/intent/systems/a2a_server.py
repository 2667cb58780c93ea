"""An agent behind the official A2A server."""

import contextlib
import socket
import threading

import uvicorn
from a2a.helpers import new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore
from a2a.types import AgentCapabilities, AgentCard, AgentInterface, AgentSkill
from starlette.applications import Starlette


@contextlib.contextmanager
def serving(name, answer, streaming=False):
    """Gives its URL. `answer` goes from the text of a message to that of the reply."""

    class Executor(AgentExecutor):
        async def execute(self, context, event_queue):
            await event_queue.enqueue_event(new_text_message(answer(context.get_user_input())))

        async def cancel(self, context, event_queue):
            raise NotImplementedError

    with socket.create_server(("127.0.0.1", 0)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        interface = AgentInterface(url=f"{url}/", protocol_binding="JSONRPC", protocol_version="1.0")
        card = AgentCard(
            name=name,
            description=name,
            version="1",
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            skills=[AgentSkill(id="answer", name="answer", description="Answers.", tags=["shop"])],
            supported_interfaces=[interface],
            capabilities=AgentCapabilities(streaming=streaming),
        )
        handler = DefaultRequestHandler(Executor(), InMemoryTaskStore(), card)
        app = Starlette(routes=[*create_agent_card_routes(card), *create_jsonrpc_routes(handler, "/")])
        server = uvicorn.Server(uvicorn.Config(app, log_level="error", lifespan="off"))
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
