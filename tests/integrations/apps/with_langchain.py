from harness import MODEL, lookup, printed, questions
from langchain.agents import create_agent
from langchain.agents import middleware as stock
from langchain_anthropic import ChatAnthropic
from langchain_core.messages import trim_messages


def agent_with(feature, fix):
    model = ChatAnthropic(model=MODEL, max_tokens=1024, **printed(fix, "ChatAnthropic"))
    return create_agent(model, [lookup], middleware=[] if fix else [feature])


def talk(agent, asked, **options):
    messages = []
    for question in asked:
        messages = agent.invoke({"messages": [*messages, ("user", question)]}, **options)[
            "messages"
        ]


async def talk_async(agent, asked):
    messages = []
    for question in asked:
        messages = (await agent.ainvoke({"messages": [*messages, ("user", question)]}))["messages"]


async def context_editing(fix):
    await talk_async(agent_with(stock.ContextEditingMiddleware(), fix), questions(7, 3500))


def summarization(fix):
    model = ChatAnthropic(model=MODEL, max_tokens=1024)
    feature = stock.SummarizationMiddleware(model, trigger=("tokens", 150_000))
    talk(agent_with(feature, fix), questions(10, 3500))


def trimming(fix):
    @stock.wrap_model_call
    def keep_recent(request, handler):
        recent = trim_messages(request.messages, max_tokens=9, token_counter=len, start_on="human")
        return handler(request.override(messages=recent))

    talk(agent_with(keep_recent, fix), questions(10, 3500))


def dynamic_prompt(fix):
    @stock.dynamic_prompt
    def with_the_time(request):
        return f"Be brief.\nIt is {len(request.messages)} o'clock."

    asked = [f"It is {hour} o'clock. {x}" if fix else x for hour, x in enumerate(questions(3))]
    model = ChatAnthropic(model=MODEL, max_tokens=1024)
    talk(create_agent(model, [lookup], middleware=[] if fix else [with_the_time]), asked)


def tool_selector(fix):
    def forecast(city: str) -> str:
        """Says what the weather will be."""
        return "Sunny"

    tools = [lookup, forecast]
    if fix:
        arguments = printed(fix, "ProviderToolSearchMiddleware", rarely_used=["forecast"])
        feature = stock.ProviderToolSearchMiddleware(**arguments)
    else:
        feature = stock.LLMToolSelectorMiddleware()
    model = ChatAnthropic(model=MODEL, max_tokens=1024)
    talk(create_agent(model, tools, middleware=[feature]), [*questions(1), "And the forecast?"])


def own_middleware():
    @stock.wrap_model_call
    def redact(request, handler):
        first, *others = request.messages
        first = first.model_copy(update={"content": "[redacted]"}) if len(others) > 2 else first
        return handler(request.override(messages=[first, *others]))

    talk(agent_with(redact, ""), questions(2))


def stock_deepagents():
    from deepagents import create_deep_agent
    from langgraph.checkpoint.memory import InMemorySaver

    model = ChatAnthropic(model=MODEL, max_tokens=1024, profile={"max_input_tokens": 40_000})
    agent = create_deep_agent(model, [lookup], checkpointer=InMemorySaver())
    for question in questions(14, 500):
        agent.invoke({"messages": [("user", question)]}, {"configurable": {"thread_id": "1"}})


async def changing_prompt(systems, stream):
    model, messages = ChatAnthropic(model=MODEL, max_tokens=1024, streaming=stream), []
    for system, question in zip(systems, questions(len(systems)), strict=True):
        agent = create_agent(model, [lookup], system_prompt=system)
        state = {"messages": [*messages, ("user", question)]}
        messages = (await agent.ainvoke(state) if stream else agent.invoke(state))["messages"]
    return messages[-1].text
