"""Name the mistakes in a set of rules that the compiler would only report from inside the engine."""

import inspect
from functools import cache

from gym_mc.jit import CompileError, is_compilable
from mc_agents.rules.base import ActionRule, Rules

_STEP = "agent, state, action, reward, next_state, terminated"
_PARAMETERS = {
    "after_episode": ["agent, episode"],
    "after_step": [_STEP, f"{_STEP}, truncated"],
    "behavior": ["agent, state"],
    "start": ["agent"],
    "value": ["agent, state, action"],
    "greedy": ["agent, state"],
    "on_episode_start": ["agent, state"],
}


@cache
def check_rules(rules: Rules) -> None:
    if not isinstance(rules.policy, ActionRule):
        raise CompileError("The policy must be an ActionRule, such as EPSILON_GREEDY or greedy(score).")
    for hook, forms in _PARAMETERS.items():
        if (rule := getattr(rules, hook)) is None:
            continue
        code = inspect.unwrap(rule).__code__
        named = f"The {hook} rule {code.co_name}, at line {code.co_firstlineno} of {code.co_filename},"
        if not is_compilable(rule):
            raise CompileError(f"{named} needs the decorator gym_mc.jit.inline.")
        if code.co_argcount not in [form.count(",") + 1 for form in forms]:
            raise CompileError(f"{named} must take ({') or ('.join(forms)}).")
