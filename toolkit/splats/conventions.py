"""gsplat's constants, common to every rasteriser here."""

NEAR_PLANE_METRES = 0.01  # nearer centres are culled
BLUR_VARIANCE = 0.3  # square pixels, added to each projected covariance (gsplat's eps2d)
FRUSTUM_MARGIN = 0.15  # of the image's size; centres further outside are linearised as if they lay there
MIN_ALPHA = 1 / 255
MAX_ALPHA = 0.999
MIN_TRANSMITTANCE = 1e-4  # a pixel terminates before the splat that would take it this low
