"""fairseq's batches, made by worker processes."""

import multiprocessing

import pytest
import torch
from fairseq.data import FairseqDataset, LanguagePairDataset, SampledMultiDataset
from fairseq.data.iterators import EpochBatchIterator
from support.building import TASK

from gtrans_plugin.compat.loaders import stop_loaders

pytestmark = pytest.mark.filterwarnings("ignore:.pin_memory")


class Numbers(FairseqDataset):
    def __getitem__(self, index):
        return index


class Epochs(FairseqDataset):
    """Like a dataset of noised text, it gives other samples in each epoch."""

    def set_epoch(self, epoch):
        self.epoch = epoch

    def __getitem__(self, index):
        return self.epoch


def epochs_of(dataset, buffer_size):
    batches = [[index] for index in range(30)]
    return EpochBatchIterator(dataset, sum, batches, num_workers=1, buffer_size=buffer_size, reuse_dataloader=True)


@pytest.mark.parametrize("buffer_size", [0, 2])
def test_workers_follow_the_epoch(buffer_size):
    epochs = epochs_of(Epochs(), buffer_size)
    assert [set(epochs.next_epoch_itr()) for _ in range(3)] == [{1}, {2}, {3}]


@pytest.mark.parametrize("buffer_size", [0, 2])
def test_other_workers_are_kept_and_then_shut_down_within_an_epoch(buffer_size):
    epochs, before = epochs_of(Numbers(), buffer_size), set(multiprocessing.active_children())
    assert sorted(epochs.next_epoch_itr()) == list(range(30))
    (worker,) = set(multiprocessing.active_children()) - before
    next(epochs.next_epoch_itr())
    assert worker.is_alive()
    stop_loaders()
    assert worker.exitcode == 0


def test_workers_follow_the_multilingual_tasks_sampling():
    """It draws its pairs anew in each epoch. BART's noise, which also changes, is in test_denoising.py."""

    def samples(workers):
        pairs = [torch.tensor([4 + word, 2]) for word in range(16)]
        sides = [pairs, [2] * 16, TASK.source_dictionary] * 2
        dataset = SampledMultiDataset([LanguagePairDataset(*sides)] * 2, [0.3, 0.7], virtual_size=8, seed=1)
        batches = EpochBatchIterator(dataset, dataset.collater, [range(8)], num_workers=workers, reuse_dataloader=True)
        return [[batch["target"].tolist() for batch in batches.next_epoch_itr()] for _ in range(3)]

    first, second, third = samples(workers=1)
    assert [first, second, third] == samples(workers=0) and first != second != third
