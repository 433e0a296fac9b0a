import numpy as np
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import scale

from colonnade_common.data.steps import Autoencoder, Pca


@pytest.fixture(scope="module")
def breast():
    return scale(load_breast_cancer().data)


@pytest.mark.parametrize("rows", [400, 20], ids=["tall", "wide"])
@pytest.mark.parametrize(("step", "size"), [(Pca(), 0.9), (Pca(0.99), 0.99), (Pca(components=3), 3)])
def test_pca_equals_scikit_learn_after_mean_imputation(breast, rows, step, size):
    holed = np.where(np.random.default_rng(0).random(breast.shape) < 0.1, np.nan, breast)
    imputer = SimpleImputer().fit(holed[:rows])
    expected = PCA(size, svd_solver="full").fit(imputer.transform(holed[:rows])).transform(imputer.transform(holed))
    np.testing.assert_allclose(step.fit(holed[:rows]).transform(holed), expected, atol=1e-8)


def test_pca_keeps_no_more_components_than_the_rank(breast):
    doubled = np.hstack([breast[:, :3], breast[:, :3]])
    assert Pca(components=50).fit(doubled).n_components_ == Pca(1.0).fit(doubled).n_components_ == 3


def test_pca_refuses_two_sizes(breast):
    with pytest.raises(ValueError, match="either `variance` or `components`"):
        Pca(0.5, components=2).fit(breast)


@pytest.mark.parametrize("unit", [1, 1000])
def test_autoencoder_keeps_nearly_as_much_held_out_variance_as_pca(breast, unit):
    train, held_out = breast[::2] * unit, breast[1::2] * unit

    def explained(step):
        decoder = LinearRegression().fit(step.fit_transform(train), train)
        return 1 - ((decoder.predict(step.transform(held_out)) - held_out) ** 2).mean() / held_out.var(axis=0).mean()

    autoencoder = Autoencoder(random_state=0)
    assert explained(autoencoder) > explained(PCA(8)) - 0.03
    assert autoencoder.n_components_ == 8


@pytest.mark.parametrize("seed", range(3))
def test_autoencoder_finds_the_main_axis_though_the_next_are_nearly_as_long(seed):
    random = np.random.default_rng(seed)
    table = random.normal(size=(5000, 4)) * [1, 1, 1.15, 1]
    code = Autoencoder(random_state=seed).fit_transform(table)
    assert abs(np.corrcoef(code[:, 0], table[:, 2])[0, 1]) > 0.97


def test_autoencoder_finds_the_factors_of_a_wide_table():
    random = np.random.default_rng(0)
    factors = random.normal(size=(160, 4))
    table = factors @ random.normal(size=(4, 400)) + 3 * random.normal(size=(160, 400)) + 50
    codes = Autoencoder(0.01, random_state=0).fit(table[:100]).transform(table[100:])
    assert codes.shape == (60, 4)
    assert LinearRegression().fit(codes, factors[100:]).score(codes, factors[100:]) > 0.95
