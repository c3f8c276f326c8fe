from google.adk.agents import LlmAgent
from google.adk.apps.app import App, EventsCompactionConfig
from google.adk.apps.llm_event_summarizer import LlmEventSummarizer
from google.adk.models.anthropic_llm import AnthropicLlm
from google.adk.runners import InMemoryRunner
from google.genai.types import Content, Part
from harness import MODEL, lookup, printed, questions


async def talk(asked, instruction, compaction=None):
    model = AnthropicLlm(model=MODEL)
    agent = LlmAgent(name="support", model=model, instruction=instruction, tools=[lookup])
    app = App(name="shop", root_agent=agent, events_compaction_config=compaction)
    runner = InMemoryRunner(app=app)
    session = await runner.session_service.create_session(app_name="shop", user_id="ada")
    for hour, question in enumerate(asked):
        message = Content(role="user", parts=[Part(text=question)])
        async for _ in runner.run_async(
            user_id="ada", session_id=session.id, new_message=message, state_delta={"hour": hour}
        ):
            pass


async def state_in_instruction(fix):
    asked = [f"It is {hour} o'clock. {x}" if fix else x for hour, x in enumerate(questions(3))]
    await talk(asked, "Be brief." if fix else "Be brief.\nIt is {hour} o'clock.")


async def compaction(fix):
    names = {"LlmEventSummarizer": LlmEventSummarizer, "AnthropicLlm": AnthropicLlm}
    arguments = printed(fix, "EventsCompactionConfig", **names)
    config = EventsCompactionConfig(compaction_interval=3, overlap_size=1, **arguments)
    await talk(questions(8), "Be brief.", config)
