import numpy as np
import scipy.fft

from support.function_cases import Case, complex_, integers, real


def shared_with_scipy(fft):
    return [
        Case(lambda z: (fft.fft(z), fft.ifft(z, 5, 0, "ortho"), fft.fft(z, 2)), complex_(3, 4)),
        Case(lambda x: (fft.rfft(x), fft.rfft(x, 4, norm="forward"), fft.ihfft(x)), real(2, 5)),
        Case(lambda z: (fft.irfft(z), fft.irfft(z, 7, 0), fft.hfft(z, 5)), complex_(2, 3)),
        Case(lambda z: (fft.fft2(z), fft.ifft2(z, (3, -1), (2, 0))), complex_(2, 3, 2)),
        Case(lambda x: (fft.rfft2(x), fft.irfft2(x, norm="ortho")), real(3, 4)),
        Case(lambda x: [f(x) for f in (fft.fftn, fft.ifftn, fft.rfftn)], real(2, 2, 3, 2)),
        Case(lambda z: fft.irfftn(z, (2, 3, 2, 3), (3, 1, 2, 0)), complex_(2, 2, 2, 3)),
        Case(lambda x: (fft.fftshift(x), fft.ifftshift(x, -1)), real(2, 5)),
        Case(lambda d: (fft.fftfreq(5, d), fft.rfftfreq(4, d=d)), np.float64(0.3)),
        Case(
            lambda *xs: [(fft.fft(x), fft.irfft(x)) for x in xs],
            integers(3, dtype=np.int8),
            real(4, dtype=np.float16),
            real(0, 3, dtype=np.float32),
            smooth=False,
        ),
        Case(fft.rfft, complex_(3), raises=TypeError),
        Case(fft.irfft, real(1), raises=ValueError),
        Case(lambda x: fft.fft(x, -1), real(2), raises=ValueError),
        Case(lambda x: fft.fft(x, norm="unit"), real(2), raises=ValueError),
    ]


def every_type(*transforms, **options):
    return lambda x: [f(x, type, **options) for f in transforms for type in (1, 2, 3, 4)]


CASES = [
    *shared_with_scipy(np.fft),
    *shared_with_scipy(scipy.fft),
    Case(lambda z: np.fft.fftn(z, axes=(0, 1, 1)), complex_(2, 3)),
    Case(lambda z: np.fft.fft(z, out=z), complex_(3)),
    Case(lambda z: (scipy.fft.hfft2(z), scipy.fft.hfftn(z, workers=2)), complex_(3, 3)),
    Case(lambda x: (scipy.fft.ihfft2(x), scipy.fft.ihfftn(x, norm="ortho")), real(3, 3)),
    Case(every_type(scipy.fft.dct, scipy.fft.idst), real(5)),
    Case(every_type(scipy.fft.idct, scipy.fft.dst, n=4, axis=0, norm="ortho"), real(3, 2)),
    Case(lambda z: (scipy.fft.dctn(z), scipy.fft.idctn(z, norm="forward")), complex_(2, 3)),
    Case(lambda x: (scipy.fft.dstn(x, 1), scipy.fft.idstn(x, orthogonalize=True)), real(2, 3)),
]
