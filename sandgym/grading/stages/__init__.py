"""Tasks with stages: what each stage is graded on, which stages the work solves, and revealing the next."""
