"""A dry run leaves the user's models, optimizers and files unchanged, and quotes the real run."""

import random

import cirq
import keras
import numpy as np
import pytest

import qc_keras as qck

X = np.random.default_rng(0).uniform(size=(2, 2)).astype("float32")
Y = np.array([0, 1])
MODEL_CLASSES = [qck.Sequential, keras.Sequential]


@pytest.fixture
def engine():
    return qck.engines.Sampler(cirq.Simulator(seed=0), shots=10, test="inversion")


def create_model(engine=None, model_class=qck.Sequential, layers=(), optimizer="adam"):
    model = model_class([keras.Input((2,)), *layers, qck.layers.SwapTestPQC(2, engine=engine)])
    model.compile(optimizer, qck.losses.FidelityCrossentropy("own_class"))
    return model


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.mark.parametrize("model_class", MODEL_CLASSES)
def test_callbacks_do_not_run(engine, model_class, tmp_path):
    path = tmp_path / "checkpoint.keras"
    path.write_bytes(b"trained on a device")
    epochs = []
    callbacks = [
        keras.callbacks.ModelCheckpoint(path),
        keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, _: epochs.append(epoch)),
    ]

    def fit_twice(dry_engine):
        model = create_model(dry_engine, model_class)
        for _ in range(2):
            model.fit(X, Y, callbacks=callbacks, verbose=0)

    assert engine.dry_run(fit_twice).price.shots > 0
    assert path.read_bytes() == b"trained on a device"
    assert not epochs


def test_log_and_saved_files_are_unchanged(engine, tmp_path):
    for name in ("log.csv", "model.keras", "model.weights.h5"):
        (tmp_path / name).write_text("earlier")
    expected_files = read_files(tmp_path)

    def fit_and_save(dry_engine):
        model = qck.with_engine(create_model(model_class=keras.Sequential), dry_engine)
        model.fit(X, Y, callbacks=[keras.callbacks.CSVLogger(tmp_path / "log.csv")], verbose=0)
        model.save(tmp_path / "model.keras")
        model.save_weights(tmp_path / "model.weights.h5")

    engine.dry_run(fit_and_save)
    assert read_files(tmp_path) == expected_files


def test_backup_is_kept_and_sets_first_quoted_epoch(engine, tmp_path):
    model = create_model()
    directory = tmp_path / "backup"
    backup = keras.callbacks.BackupAndRestore(directory, delete_checkpoint=False)
    model.fit(X, Y, epochs=2, callbacks=[backup], verbose=0)
    expected_files = read_files(directory)

    def resume(any_engine):
        callbacks = [keras.callbacks.BackupAndRestore(directory)]
        qck.with_engine(model, any_engine).fit(X, Y, epochs=3, callbacks=callbacks, verbose=0)

    quote = engine.dry_run(resume)
    assert read_files(directory) == expected_files
    resume(engine)
    assert quote.price.shots == engine.shots_spent


def test_early_stopping_does_not_lower_quote(engine):
    def get_quoted_shots(callbacks):
        def fit(dry_engine):
            create_model(dry_engine).fit(X, Y, epochs=4, callbacks=callbacks, verbose=0)

        return engine.dry_run(fit).price.shots

    stopping = keras.callbacks.EarlyStopping("loss", min_delta=10)
    assert get_quoted_shots([stopping]) == get_quoted_shots([])


@pytest.mark.parametrize("model_class", MODEL_CLASSES)
def test_shared_layer_and_optimizer_are_unchanged(engine, model_class):
    dense = keras.layers.Dense(2, "sigmoid")
    dense.build((None, 2))
    expected_weights = dense.get_weights()
    optimizer = keras.optimizers.Adam(0.1)
    engine.dry_run(
        lambda dry: create_model(dry, model_class, [dense], optimizer).fit(X, Y, verbose=0)
    )
    np.testing.assert_equal(dense.get_weights(), expected_weights)
    assert not optimizer.built
    assert optimizer.iterations.numpy() == 0


def test_global_seeds_are_restored(engine):
    expected_state = random.getstate()
    engine.dry_run(lambda dry_engine: create_model(dry_engine).predict(X, verbose=0))
    assert random.getstate() == expected_state


def test_model_from_finished_dry_run_raises(engine):
    models = []
    engine.dry_run(lambda dry_engine: models.append(create_model(dry_engine)))
    with pytest.raises(ValueError, match="dry run that has ended"):
        models[0].predict(X, verbose=0)
