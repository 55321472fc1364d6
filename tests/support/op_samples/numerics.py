import numpy as np

from support.op_samples import Sample, complex_, positive, real
from zymase.ir import ops
from zymase.ir.ops import determinant, special, spectra
from zymase.ir.ops.factorizations import QR, Cholesky, LUFactors
from zymase.ir.ops.fourier import FFT
from zymase.ir.ops.matrices import hermitian_transpose


def dominant(a):
    return a + np.diag(np.arange(3.0, 3 + 2 * a.shape[-1], 2))


def pseudo_inverse(a):
    ah = hermitian_transpose(ops.IgnoreDerivatives()(a))
    return spectra.PseudoInverse().emit(a, ops.solve(ops.matmul(ah, hermitian_transpose(ah)), ah))


def slogdet(a):
    return determinant.SignedLogDet().emit(a, *ops.LU().emit(a))


def real_transforms(x):
    spectrum = ops.Sin()(FFT("RFFT", (2, 4))(x))
    return spectrum, FFT("IRFFT", (2, 4))(spectrum), FFT("IRFFT", (5,))(spectrum)


def bessel(x):
    return [special.BesselI(n, scaled)(x) for n, scaled in [(0, False), (1, True), (2, False)]]


SAMPLES = [
    *(
        Sample(name, getattr(special, name)(), positive(3))
        for name in ["Erf", "Erfc", "ErfInv", "Ndtri"]
    ),
    Sample("gamma", lambda x: (special.Lgamma()(x), special.Digamma()(x)), [0.7, 4.2, -2.4]),
    Sample("polygamma", lambda x: special.Polygamma()(ops.full(x.type, 1), x), [0.7, 30.0, -1.4]),
    Sample(
        "incomplete-gamma",
        lambda x: [
            op(ops.constant([0.5, 3, 40]), x) for op in (special.Igamma(), special.Igammac())
        ],
        [2.0, 1.5, 45],
    ),
    Sample("bessel", bessel, [0.3, -1.5, 4.0]),
    Sample(
        "fft", lambda z: FFT("IFFT", (3,))(ops.Sin()(FFT("FFT", (2, 3))(z))), complex_(2, 3) / 4
    ),
    Sample("fft-real", real_transforms, real(2, 4)),
    Sample("triangular", ops.TriangularSolve(), dominant(real(2, 3, 3)), real(2, 3, 2)),
    Sample(
        "triangular-right",
        ops.TriangularSolve(False, False, True, "TRANSPOSE"),
        complex_(3, 3),
        complex_(2, 3),
    ),
    Sample("cholesky", Cholesky(), dominant(real(2, 3, 3))),
    Sample("cholesky-upper", Cholesky(lower=False), dominant(complex_(3, 3).real + 0j)),
    Sample(
        "lu-factors", lambda a: LUFactors().emit(a, *ops.LU().emit(a)), dominant(real(3, 3))[::-1]
    ),
    Sample("qr-complete", QR(full_matrices=True).emit, complex_(4, 2)),
    Sample("qr-wide", QR().emit, real(2, 2, 3)),
    Sample("eigh", spectra.Eigh().emit, dominant(complex_(3, 3))),
    Sample("eigvalsh", spectra.Eigvalsh(lower=False), dominant(real(2, 3, 3))),
    Sample("eig", spectra.Eig().emit, dominant(complex_(3, 3))),
    Sample("eigvals", spectra.Eigvals(), [[1.0, -2.0], [3.0, 0.5]]),
    Sample("svd", spectra.SVD().emit, complex_(2, 3)),
    Sample("svd-full", spectra.SVD(full_matrices=True).emit, real(3, 2)),
    Sample("singular-values", spectra.SingularValues(), real(2, 2, 2)),
    Sample("pseudo-inverse", pseudo_inverse, complex_(3, 2) + np.eye(3, 2)),
    Sample("slogdet", slogdet, dominant(complex_(3, 3))),
    Sample(
        "adjugate",
        determinant.Adjugate().emit,
        [complex_(4, 4), complex_(4, 4) * [1, 0, 1, 1]],
        smooth=False,
    ),
    Sample("det-small", determinant.Det(), real(6, 3, 3)),
    Sample("det", determinant.Det(), real(5, 5)),
]
