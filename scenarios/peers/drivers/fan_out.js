// A pi-subagents workflow: every task at once, each in a worktree of its own.
const results = await runs.all(
  args.tasks.map((task, index) => ({ key: `part-${index}`, agent: "delegate", task, worktree: true, async: false })),
);
return results.map((result) => result.output);
