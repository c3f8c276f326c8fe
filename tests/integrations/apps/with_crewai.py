from crewai import LLM, Agent, Crew, Task
from crewai.tools import tool
from harness import MODEL, lookup, printed, questions


def tool_calls(fix):
    model = LLM(model=f"anthropic/{MODEL}", **printed(fix, "LLM"))
    agent = Agent(role="Support", goal="Help", backstory="New", llm=model, tools=[tool(lookup)])
    task = Task(description=questions(1)[0], expected_output="An answer", agent=agent)
    Crew(agents=[agent], tasks=[task]).kickoff()
