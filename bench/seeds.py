"""Held-out loss on the real tables, as a mean over five shuffles, beside stock's GPU code."""

import statistics

import measure

import tables
import training
import xgboost as xgb


def mean_loss(name: str) -> float:
    case, losses = training.CASES[name], []
    for seed in range(5):
        rows, held_out = training.split(tables.real(name, seed))
        booster = xgb.train(training.params_of(case), xgb.QuantileDMatrix(*rows), case.rounds)
        losses.append(training.loss_of(booster, held_out))
    return statistics.mean(losses)


if __name__ == "__main__":
    measure.heading("case", "Sapwood", "stock", "loss")
    for each in filter(measure.wanted, ("adult", "airline", "covertype")):
        ours = mean_loss(each)
        with measure.stock():
            theirs = mean_loss(each)
        measure.row(each, f"{ours:.5f}", f"{theirs:.5f}", f"{ours / theirs - 1:+.2%}")
