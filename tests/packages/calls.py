"""Calls into published packages that a user might want a gradient of.

Each takes one vector. They were written before any was tried with zymase. `smooth=False` marks a
result that is no smooth function of it, and `solver=True` one that comes from a solver of SciPy's.
"""

import importlib
from typing import NamedTuple

import numpy as np


class Call(NamedTuple):
    package: str
    function: object
    x: np.ndarray
    smooth: bool
    solver: bool


CALLS = {}
T = np.linspace(0.1, 2.0, 12)
WAVE = np.sin(3 * T) + 0.3 * T
TABLE = np.stack([np.cos(T), T**2, np.sin(5 * T)], axis=1)
IMAGE = np.sin(np.outer(T, T)) * 0.4 + 0.5


def call(module, *x, smooth=True, solver=False):
    """The function gets the imported module, and then the vector."""

    def add(function):
        package = module.partition(".")[0]

        def bound():
            imported = importlib.import_module(module)
            return lambda x: function(imported, x)

        CALLS[f"{package}.{function.__name__}"] = Call(
            package, bound, np.array(x, float), smooth, solver
        )

    return add


def cases(module, *x, smooth=True, solver=False, **functions):
    for name, function in functions.items():
        function.__name__ = name
        call(module, *x, smooth=smooth, solver=solver)(function)


# Estimation and control


@call("filterpy.kalman", 0.3, 0.8, 1.2)
def kalman_filter(m, x):
    kf = m.KalmanFilter(dim_x=2, dim_z=1)
    kf.F, kf.H = np.array([[1.0, x[2]], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    kf.Q *= x[0]
    kf.R *= x[1]
    total = 0.0
    for z in WAVE:
        kf.predict()
        kf.update(z)
        total += kf.log_likelihood
    return total


@call("filterpy.kalman", 0.3, 0.8)
def rts_smoother(m, x):
    kf = m.KalmanFilter(dim_x=2, dim_z=1)
    kf.F, kf.H = np.array([[1.0, 1.0], [0.0, 1.0]]), np.array([[1.0, 0.0]])
    kf.Q, kf.R = np.eye(2) * x[0], np.eye(1) * x[1]
    means, covariances, _, _ = kf.batch_filter(WAVE[:6])
    return kf.rts_smoother(means, covariances)[0]


@call("filterpy.kalman", 0.3, 0.8, 0.1)
def unscented(m, x):
    points = m.MerweScaledSigmaPoints(2, alpha=0.5, beta=2.0, kappa=1.0)
    step = lambda s, dt: np.array([s[0] + dt * s[1], s[1] - x[2] * np.sin(s[0])])
    ukf = m.UnscentedKalmanFilter(
        dim_x=2, dim_z=1, dt=0.1, hx=lambda s: s[:1], fx=step, points=points
    )
    ukf.Q *= x[0]
    ukf.R *= x[1]
    for z in WAVE[:4]:
        ukf.predict()
        ukf.update(np.array([z]))
    return ukf.x


@call("filterpy.gh", 0.4, 0.1)
def gh_filter(m, x):
    f = m.GHFilter(x=0.0, dx=0.0, dt=1.0, g=x[0], h=x[1])
    return f.batch_filter(WAVE)


cases(
    "filterpy.common",
    0.3,
    1.4,
    white_noise=lambda m, x: m.Q_discrete_white_noise(3, dt=x[0], var=x[1], block_size=2),
    van_loan=lambda m, x: m.van_loan_discretization(
        np.array([[0, 1], [-x[1], 0]]), np.array([[0.0], [2.0]]), x[0]
    )[1],
)
cases(
    "filterpy.stats",
    0.3,
    1.4,
    mahalanobis=lambda m, x: m.mahalanobis(x, [0.0, 1.0], np.array([[2.0, 0.3], [0.3, 1.0]])),
    gaussian=lambda m, x: m.gaussian(T, x[0], x[1]),
)


@call("pykalman", 0.9, 0.4, 0.7)
def loglikelihood(m, x):
    kf = m.KalmanFilter(
        transition_matrices=[[x[0]]],
        transition_covariance=[[x[1]]],
        observation_covariance=[[x[2]]],
    )
    return kf.loglikelihood(WAVE[:6])


@call("pykalman", 0.9, 0.4)
def smooth_with_gaps(m, x):
    kf = m.KalmanFilter(transition_matrices=[[x[0]]], transition_covariance=[[x[1]]])
    return kf.smooth(np.ma.masked_greater(WAVE[:6], 1.1))[0]


def plant(x):
    return np.array([[0.0, 1.0], [-x[0], -x[1]]]), np.array([[0.0], [1.0]])


cases(
    "control",
    2.0,
    0.5,
    ctrb=lambda m, x: m.ctrb(*plant(x)),
    frequency_response=lambda m, x: np.abs(m.tf([1.0], [1.0, x[1], x[0]])(1j * T)),
    dc_gain=lambda m, x: m.ss(*plant(x), [[1.0, 0.0]], [[0.0]]).dcgain(),
    step_response=lambda m, x: (
        m.step_response(m.ss(*plant(x), [[1.0, 0.0]], [[0.0]]), np.linspace(0, 2, 9)).outputs
    ),
    pade=lambda m, x: np.array(m.pade(x[1], 3)[1]),
)
cases("control", 2.0, 0.5, solver=True, lqr=lambda m, x: m.lqr(*plant(x), np.eye(2), np.eye(1))[0])

# Statistics and learning

cases(
    "statsmodels.tsa.stattools",
    *WAVE,
    acf=lambda m, x: m.acf(x, nlags=3, fft=False),
    acovf=lambda m, x: m.acovf(x),
    pacf_yw=lambda m, x: m.pacf_yw(x, nlags=2),
)
cases(
    "statsmodels.api",
    0.3,
    -0.2,
    0.5,
    logit=lambda m, x: m.Logit((WAVE > 0.3) * 1.0, TABLE).loglike(x),
    poisson=lambda m, x: m.Poisson(np.arange(12) % 4, TABLE).loglike(x),
    ols=lambda m, x: m.OLS(WAVE + TABLE @ x**2, TABLE).fit().params,
    huber=lambda m, x: m.robust.norms.HuberT().rho(4 * TABLE @ x).sum(),
    durbin_watson=lambda m, x: m.stats.durbin_watson(WAVE - TABLE @ x),
)
cases(
    "statsmodels.tsa.arima_process",
    0.5,
    0.2,
    arma_acovf=lambda m, x: m.arma_acovf(np.r_[1, -x[0]], np.r_[1, x[1]], nobs=5),
)
cases(
    "sklearn.metrics",
    0.3,
    -0.2,
    0.5,
    mean_squared_error=lambda m, x: m.mean_squared_error(WAVE, TABLE @ x),
    r2=lambda m, x: m.r2_score(WAVE, TABLE @ x),
    log_loss=lambda m, x: m.log_loss(WAVE > 0.3, 1 / (1 + np.exp(-TABLE @ x))),
    rbf_kernel=lambda m, x: m.pairwise.rbf_kernel(TABLE * x, gamma=0.7),
    cosine=lambda m, x: m.pairwise.cosine_similarity(TABLE + x),
)
cases(
    "sklearn.preprocessing",
    0.3,
    -0.2,
    0.5,
    scaler=lambda m, x: m.StandardScaler().fit_transform(np.exp(TABLE * x)),
)
cases(
    "sklearn.linear_model",
    0.3,
    -0.2,
    0.5,
    ridge=lambda m, x: m.Ridge(alpha=0.5).fit(np.exp(TABLE * x), WAVE).coef_,
)
cases(
    "sklearn.gaussian_process.kernels",
    0.8,
    1.3,
    matern=lambda m, x: m.Matern(length_scale=x[0], nu=2.5)(TABLE[:5], TABLE[5:]) * x[1],
)
cases(
    "sklearn.covariance",
    0.3,
    -0.2,
    0.5,
    ledoit_wolf=lambda m, x: m.ledoit_wolf(np.exp(TABLE * x))[0],
)
cases(
    "GPy",
    0.3,
    -0.2,
    0.5,
    rbf=lambda m, x: m.kern.RBF(3).K(TABLE[:4] * x, TABLE[4:]),
    jitchol=lambda m, x: m.util.linalg.jitchol(np.outer(x, x) + np.eye(3)),
)
cases(
    "lmfit.lineshapes",
    1.5,
    0.9,
    0.4,
    voigt=lambda m, x: m.voigt(T, *x),
    pvoigt=lambda m, x: m.pvoigt(T, *x),
    skewed=lambda m, x: m.skewed_gaussian(T, *x, gamma=0.5),
    pearson7=lambda m, x: m.pearson7(T, *x, expon=1.5),
    step=lambda m, x: m.step(T, *x, form="erf"),
)


@call("skfuzzy", 0.31, 0.93, 1.72)
def centroid(m, x):
    return m.defuzz(T, m.trimf(T, x), "centroid")


cases(
    "skfuzzy",
    0.9,
    0.4,
    2.0,
    bell=lambda m, x: m.gbellmf(T, x[1], x[2], x[0]),
    s_curve=lambda m, x: m.smf(T, x[1], x[0]),
)
cases(
    "pymoo.problems",
    0.3,
    0.6,
    0.2,
    0.8,
    zdt3=lambda m, x: m.get_problem("zdt3", n_var=4).evaluate(x),
    welded_beam=lambda m, x: m.get_problem("welded_beam").evaluate(x + 0.5)[0],
)
cases(
    "pyswarms.utils.functions.single_obj",
    0.3,
    0.6,
    -0.2,
    0.8,
    ackley=lambda m, x: m.ackley(x.reshape(2, 2)),
    levi=lambda m, x: m.levi(x.reshape(2, 2)),
)

# Robotics and geometry

SCREWS = np.array([[0, 0, 1, 0, 0, 0], [0, 1, 0, -0.5, 0, 0], [0, 1, 0, -0.5, 0, 0.7]], float).T
HOME = np.array([[1, 0, 0, 1.2], [0, 1, 0, 0], [0, 0, 1, 0.5], [0, 0, 0, 1]], float)
LINKS, INERTIAS = np.array([HOME] * 4), np.array([np.diag([0.1, 0.2, 0.1, 2, 2, 2])] * 3)
cases(
    "modern_robotics",
    0.3,
    -0.7,
    1.1,
    forward_kinematics=lambda m, x: m.FKinSpace(HOME, SCREWS, x),
    jacobian=lambda m, x: m.JacobianSpace(SCREWS, x),
    logarithm=lambda m, x: m.MatrixLog6(m.FKinSpace(HOME, SCREWS, x)),
    mass_matrix=lambda m, x: m.MassMatrix(x, LINKS, INERTIAS, SCREWS),
    inverse_kinematics=lambda m, x: m.IKinSpace(
        SCREWS, HOME, m.FKinSpace(HOME, SCREWS, x), np.array([0.2, -0.6, 1.0]), 1e-10, 1e-10
    )[0],
)
cases(
    "transforms3d",
    0.3,
    -0.7,
    1.1,
    euler_round_trip=lambda m, x: np.array(m.euler.mat2euler(m.euler.euler2mat(*x), "rzyz")),
    mat2quat=lambda m, x: m.quaternions.mat2quat(m.euler.euler2mat(*x)),
    axangle=lambda m, x: m.axangles.axangle2mat(x, x[0]),
    decompose=lambda m, x: m.affines.decompose44(
        m.affines.compose(x, m.euler.euler2mat(*x), 2 + x)
    )[2],
    quat2axangle=lambda m, x: m.quaternions.quat2axangle(np.append(0.5, x))[0],
)
cases(
    "pytransform3d.rotations",
    0.3,
    -0.7,
    1.1,
    axis_angle=lambda m, x: m.axis_angle_from_matrix(m.matrix_from_euler(x, 0, 1, 2, True)),
    quaternion=lambda m, x: m.quaternion_from_matrix(m.matrix_from_compact_axis_angle(x)),
    slerp=lambda m, x: m.quaternion_slerp(
        m.quaternion_from_compact_axis_angle(x), np.array([1.0, 0, 0, 0]), 0.3
    ),
    left_jacobian=lambda m, x: m.left_jacobian_SO3(x),
)
cases(
    "pytransform3d.transformations",
    0.3,
    -0.7,
    1.1,
    0.2,
    0.5,
    -0.4,
    exponential=lambda m, x: m.exponential_coordinates_from_transform(
        m.invert_transform(m.transform_from_exponential_coordinates(x))
    ),
)
cases(
    "spatialmath",
    0.3,
    -0.7,
    1.1,
    compose=lambda m, x: (m.SE3.Rx(x[0]) * m.SE3.Tx(x[1]) * m.SE3.Rz(x[2])).inv().A,
    rpy=lambda m, x: m.SO3.RPY(x).eul(),
    unit_quaternion=lambda m, x: m.UnitQuaternion.RPY(x) * np.array([1.0, 2.0, 3.0]),
    twist=lambda m, x: m.base.trlog(m.base.rpy2tr(x), twist=True),
)
cases(
    "ahrs",
    0.3,
    -0.7,
    1.1,
    quaternion=lambda m, x: m.Quaternion(np.append(1.0, x)).to_DCM(),
    madgwick=lambda m, x: m.filters.Madgwick().updateIMU(np.array([1.0, 0, 0, 0]), 0.1 * x, x + 3),
    angles=lambda m, x: m.DCM(rpy=x).to_quaternion(),
    tilt=lambda m, x: m.filters.Tilt().estimate(x, x[::-1] + 2),
)

# Earth, sky and energy

cases(
    "pymap3d",
    42.0,
    -82.0,
    200.0,
    geodetic2ecef=lambda m, x: np.array(m.geodetic2ecef(*x)),
    ecef2geodetic=lambda m, x: np.array(m.ecef2geodetic(*(x * [1e5, 5e4, 1e4]))),
    geodetic2aer=lambda m, x: np.array(m.geodetic2aer(*x, 41.0, -81.0, 100.0)),
)
cases("pymap3d.vincenty", 42.0, -82.0, vdist=lambda m, x: np.array(m.vdist(x[0], x[1], 30.0, 10.0)))
cases(
    "gsw",
    35.0,
    10.0,
    500.0,
    density=lambda m, x: m.rho(*x),
    sound_speed=lambda m, x: m.sound_speed(x[0], x[1] * T, x[2]),
)
cases(
    "ambiance",
    3000.0,
    14000.0,
    25000.0,
    density=lambda m, x: m.Atmosphere(x).density,
    viscosity=lambda m, x: m.Atmosphere(x).dynamic_viscosity,
)
cases(
    "pvlib",
    30.0,
    170.0,
    40.0,
    aoi=lambda m, x: m.irradiance.aoi(x[0], x[1], x[2] * T, 120.0),
    perez=lambda m, x: m.irradiance.perez(x[0], x[1], 100.0, 700.0, 1360.0, x[2], 150.0, 1.3),
    total_irradiance=lambda m, x: m.irradiance.get_total_irradiance(
        x[0], x[1], x[2] * T, 150.0, 700.0, 600.0, 100.0
    )["poa_global"],
    iam=lambda m, x: m.iam.physical(x[0] * T),
    cell_temperature=lambda m, x: m.temperature.sapm_cell(20 * x[0], x[2], 2.0, -3.47, -0.06, 3),
    clear_sky=lambda m, x: m.clearsky.ineichen(x[2] * T, 1.3, x[0] / 10)["ghi"],
    tracker=lambda m, x: m.tracking.singleaxis(x[2] * T[:9], x[1] - 40 * T[:9])["aoi"],
)
cases(
    "pvlib",
    6.0,
    0.4,
    solver=True,
    diode=lambda m, x: m.pvsystem.i_from_v(10 * T, x[0], 1e-9, x[1], 300.0, 1.6),
)
cases(
    "astropy.modeling.models",
    1.5,
    0.9,
    0.4,
    gaussian=lambda m, x: m.Gaussian1D.evaluate(T, *x),
    moffat=lambda m, x: m.Moffat1D(x[0], x[1], x[2], 2.0)(T),
)
cases(
    "astropy.units",
    1.5,
    0.9,
    energy=lambda m, x: (0.5 * (x[0] * m.kg) * (x[1] * m.km / m.s) ** 2).to(m.J).value,
    angle=lambda m, x: np.sin(x * m.deg).value,
)
cases(
    "astropy.stats",
    *WAVE,
    biweight=lambda m, x: m.biweight_location(x),
    circular_mean=lambda m, x: m.circmean(x),
)
cases(
    "astropy.cosmology",
    70.0,
    0.3,
    efunc=lambda m, x: m.FlatLambdaCDM(H0=70.0, Om0=0.3).efunc(x[1] * T),
)
cases(
    "astropy.coordinates",
    0.3,
    0.5,
    separation=lambda m, x: m.angular_separation(x[0], x[1], T, 0.2),
)


@call("sgp4.model", 0.02, 0.9, 0.05)
def propagate(m, x):
    satellite = m.Satrec()
    satellite.sgp4init(m.WGS72, "i", 5, 18441.78, 2.8e-5, 0.0, 0.0, x[0], 5.8, x[1], 0.3, x[2], 6.1)
    return np.array(satellite.sgp4_tsince(360.0)[1])


# Chemistry, materials and fluids

cases(
    "fluids",
    1e5,
    1e-3,
    friction=lambda m, x: m.friction_factor(Re=x[0], eD=x[1]),
    colebrook=lambda m, x: m.Colebrook(x[0], x[1]),
    drag=lambda m, x: m.drag_sphere(x[0] * x[1]),
    terminal_velocity=lambda m, x: m.v_terminal(D=x[1], rhop=2600.0, rho=1000.0, mu=1e-3),
    atmosphere=lambda m, x: m.ATMOSPHERE_1976(x[0] / 20).rho,
    ergun=lambda m, x: m.dP_packed_bed(dp=x[1], voidage=0.4, vs=1e-3, rho=1e3, mu=1e-3),
)
cases(
    "ht",
    1e5,
    1.2,
    nusselt=lambda m, x: m.Nu_conv_internal(Re=x[0], Pr=x[1], eD=1e-4),
    effectiveness=lambda m, x: m.effectiveness_from_NTU(
        NTU=x[1], Cr=0.7, subtype="S&T", n_shell_tube=2
    ),
    lmtd=lambda m, x: m.LMTD(100.0 * x[1], 60.0, 30.0, 40.2),
    cylinder=lambda m, x: m.Nu_external_cylinder(x[0], x[1]),
)
cases(
    "chemicals",
    350.0,
    0.4,
    vapour_pressure=lambda m, x: m.Lee_Kesler(x[0], 617.2, 36e5, x[1]),
    rachford_rice=lambda m, x: m.flash_inner_loop(
        [0.5, 0.3, 0.2], [1.685, 0.742 + x[1] / 10, 0.532]
    )[0],
    steam=lambda m, x: m.iapws97_rho(x[0], 1e6 * x[1]),
    viscosity=lambda m, x: m.mu_IAPWS(x[0], 975.0 + x[1]),
    mixing=lambda m, x: m.Wilke([x[1], 1 - x[1]], [1.34e-5, 9.5e-6], [64.06, 46.07]),
)
cases(
    "iapws",
    450.0,
    3.0,
    enthalpy=lambda m, x: m.IAPWS97(T=x[0], P=x[1]).h,
    saturation=lambda m, x: m.iapws97._PSat_T(x[0]),
)


def cluster(x):
    from ase import Atoms

    return Atoms("Cu3", positions=np.vstack([np.zeros(3), x[:3], x[3:]]))


@call("ase.calculators.lj", 1.1, 0.1, 0.0, 0.4, 1.0, 0.2)
def lennard_jones(m, x):
    atoms = cluster(x)
    atoms.calc = m.LennardJones()
    return atoms.get_potential_energy()


cases(
    "ase",
    2.3,
    0.1,
    0.0,
    0.9,
    2.1,
    0.2,
    angle=lambda m, x: cluster(x).get_angle(1, 0, 2),
    inertia=lambda m, x: cluster(x).get_moments_of_inertia(),
)
cases("ase.geometry", 3.0, 4.0, 5.0, 80.0, 95.0, 100.0, cell=lambda m, x: m.cellpar_to_cell(x))

# Light, images and signals

cases(
    "tmm",
    1.45,
    100.0,
    0.3,
    reflectance=lambda m, x: m.coh_tmm(
        "s", [1, x[0], 2.2 + 0.1j, 1.5], [np.inf, x[1], 50, np.inf], x[2], 600
    )["R"],
    ellipsometry=lambda m, x: m.ellips([1, x[0], 3.9 + 0.02j], [np.inf, x[1], np.inf], x[2], 633)[
        "psi"
    ],
    incoherent=lambda m, x: m.inc_tmm(
        "p", [1, x[0], 1.5, 1], [np.inf, x[1], 1e4, np.inf], ["i", "c", "i", "i"], x[2], 600
    )["T"],
)
cases(
    "miepython",
    1.5,
    0.1,
    2.0,
    efficiencies=lambda m, x: np.array(m.efficiencies_mx(x[0] - 1j * x[1], x[2])),
)
cases(
    "colour",
    0.3,
    0.4,
    0.2,
    lab=lambda m, x: m.XYZ_to_Lab(x),
    srgb=lambda m, x: m.XYZ_to_sRGB(x),
    delta_e=lambda m, x: m.delta_E(m.XYZ_to_Lab(x), np.array([50.0, 10.0, 5.0])),
    ciecam02=lambda m, x: (
        m.XYZ_to_CIECAM02(100 * x, np.array([95.05, 100.0, 108.88]), 318.31, 20.0).J
    ),
    oklab=lambda m, x: m.XYZ_to_Oklab(x),
    hsv=lambda m, x: m.RGB_to_HSV(x),
)
cases(
    "skimage.color",
    0.3,
    0.6,
    0.2,
    rgb2lab=lambda m, x: m.rgb2lab(IMAGE[:3, :3, None] * x),
    rgb2hsv=lambda m, x: m.rgb2hsv(IMAGE[:3, :3, None] * x),
)
cases(
    "skimage.metrics",
    0.9,
    0.05,
    psnr=lambda m, x: m.peak_signal_noise_ratio(IMAGE, IMAGE * x[0] + x[1], data_range=1.0),
)
cases(
    "skimage.metrics",
    0.9,
    0.05,
    solver=True,
    ssim=lambda m, x: m.structural_similarity(IMAGE, IMAGE * x[0] + x[1], data_range=1.0),
)
cases(
    "skimage.transform",
    1.1,
    0.3,
    2.0,
    similarity=lambda m, x: m.SimilarityTransform(
        scale=x[0], rotation=x[1], translation=(x[2], 1.0)
    )(TABLE[:, :2]),
)
cases(
    "skimage.restoration",
    0.9,
    0.1,
    total_variation=lambda m, x: m.denoise_tv_chambolle(
        IMAGE ** x[0], weight=x[1], max_num_iter=20
    ),
)
cases(
    "pywt",
    *WAVE,
    threshold=lambda m, x: m.threshold(x, 0.4, "garrote"),
    dwt=lambda m, x: m.dwt(x, "db2")[0],
)


def graph(m, x):
    g = m.Graph()
    g.add_weighted_edges_from([(0, 1, x[0]), (1, 2, x[1]), (0, 2, x[2]), (2, 3, x[3])])
    return g


cases(
    "networkx",
    1.0,
    2.0,
    3.5,
    0.7,
    shortest_path=lambda m, x: m.dijkstra_path_length(graph(m, x), 0, 3),
    spanning_tree=lambda m, x: m.minimum_spanning_tree(graph(m, x)).size(weight="weight"),
    clustering=lambda m, x: m.average_clustering(graph(m, x), weight="weight"),
)
cases(
    "networkx",
    1.0,
    2.0,
    3.5,
    0.7,
    smooth=False,
    route=lambda m, x: np.array(m.dijkstra_path(graph(m, x), 0, 3)),
)

# Finance

cases(
    "numpy_financial",
    0.05,
    1000.0,
    npv=lambda m, x: m.npv(x[0], np.array([-x[1], 300, 400, 500])),
    pmt=lambda m, x: m.pmt(x[0], 12, x[1]),
    ipmt=lambda m, x: m.ipmt(x[0], np.arange(1, 5), 12, x[1]),
    irr=lambda m, x: m.irr([-x[1], 300, 400, 500]),
    rate=lambda m, x: m.rate(10, -150.0, x[1], 0.0, tol=1e-12),
)
cases(
    "vollib.black_scholes",
    100.0,
    0.2,
    price=lambda m, x: m.black_scholes("c", x[0], 95.0, 0.5, 0.01, x[1]),
)
cases(
    "vollib.black_scholes.greeks.analytical",
    100.0,
    0.2,
    gamma=lambda m, x: m.gamma("p", x[0], 95.0, 0.5, 0.01, x[1]),
)
cases(
    "vollib.black_scholes.implied_volatility",
    19.0,
    100.0,
    implied=lambda m, x: m.implied_volatility(x[0], x[1], 95.0, 0.5, 0.01, "c"),
)
cases(
    "numpy_financial",
    0.05,
    1000.0,
    mirr=lambda m, x: m.mirr([-x[1], 300, -100, 900], x[0], 0.08),
    nper=lambda m, x: m.nper(x[0], -150.0, x[1]),
    fv=lambda m, x: m.fv(x[0] * T, 10, -100.0, -x[1], "begin"),
)
