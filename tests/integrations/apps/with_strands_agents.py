from harness import MODEL, lookup, printed, questions
from strands import Agent, tool
from strands.agent import NullConversationManager, SummarizingConversationManager
from strands.models import BedrockModel
from strands.models.anthropic import AnthropicModel


def talk(fix, on_bedrock=False, **feature):
    model_class = BedrockModel if on_bedrock else AnthropicModel
    model = model_class(
        model_id=f"us.anthropic.{MODEL}" if on_bedrock else MODEL,
        max_tokens=1024,
        context_window_limit=200_000,  # so that the summarizer gets its turn
        **printed(fix, model_class.__name__),
    )
    arguments = printed(fix, "Agent", NullConversationManager=NullConversationManager) or feature
    agent = Agent(model, tools=[tool(lookup)], callback_handler=None, **arguments)
    for question in questions(13, 2500):
        agent(question)


def sliding_window(fix, on_bedrock=False):
    talk(fix, on_bedrock)


def summarizing(fix, on_bedrock=False):
    manager = SummarizingConversationManager(proactive_compression=True)
    talk(fix, on_bedrock, conversation_manager=manager)


def context_manager(fix, on_bedrock=False):
    talk(fix, on_bedrock, context_manager={"strategies": ["proactive_summarization"]})
