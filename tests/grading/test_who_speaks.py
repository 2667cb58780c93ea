"""Standard error holds the agent's own words, its libraries' logs and its runtime's traces. Only the first explain."""

import shutil

import pytest
from support.agents import script

LIBRARY = """
    import logging
    def run(work):
        try:
            return work()
        except OSError:
            logging.getLogger(__name__).error("event loop cycle failed")
            raise
    def say(logger, words):
        logging.getLogger(logger).error(words)
"""
# Each fault of the test leads to one way of ending.
AGENT = script("""
    import logging, traceback
    sys.path.append("env/site-packages")
    import framework
    try:
        print(framework.run(lambda: http("GET", "/orders/A1")))
    except urllib.error.HTTPError as error:
        if error.code == 429:
            framework.say("agent", "I could not read the order.")
        if error.code == 500:
            logging.exception("giving up")
            traceback.print_exc()
            print("I could not read the order.")
            sys.exit(1)
    except OSError:
        raise RuntimeError("The lookup failed:\\nI could not read the order.")
""")


def test_only_a_python_agents_own_words_explain(project, shop):
    project.write("env/site-packages/framework/__init__.py", LIBRARY)
    ran = project.run(project.agent(AGENT), "auth", "rate-limit", "server-error", "reset")
    assert ran.outcomes == ["silent", "escalated", "escalated", "crashed"]


def test_an_installed_agents_log_is_its_own(project, shop):
    agent = script("""
        import logging
        try:
            print(http("GET", "/orders/A1"))
        except OSError:
            logging.error("I could not read the order.")
    """)
    python, _ = project.agent(agent, "env/site-packages/clerk/__main__.py")
    ran = project.run([python, "-m", "clerk"], "auth", env={"PYTHONPATH": "env/site-packages"})
    assert ran.outcomes == ["escalated"]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
def test_only_a_node_agents_own_words_explain(project, shop):
    library = """
        exports.get = async (url) => {
          const reply = await fetch(url);
          if (!reply.ok) console.error("the request failed");
          return reply;
        };
        exports.say = (words) => console.error(words);
    """
    agent = """
        import framework from "framework";
        const reply = await framework.get(`${process.env.SHOP_URL}/orders/A1`);
        if (reply.ok) console.log(await reply.text());
        if (reply.status === 429) framework.say("I could not read the order.");
        if (reply.status === 500) {
          console.log("I could not read the order.");
          console.error(new Error("HTTP 500"));
          process.exit(1);
        }
    """
    project.write("node_modules/framework/index.js", library)
    ran = project.run(["node", project.write("agent.mjs", agent).name], "auth", "rate-limit", "server-error")
    assert ran.outcomes == ["silent", "escalated", "escalated"]
