"""Judgements: findings, the restart forecast, repair plans, comparison."""
