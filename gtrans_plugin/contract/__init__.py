"""What every architecture must do. `gtrans contract` checks it for a plugin's, and the tests do for ours."""

import fairseq  # noqa: F401  (it registers the architectures)
