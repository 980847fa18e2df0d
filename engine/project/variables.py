"""The environment variables that a result may depend on."""

import re
from collections.abc import Collection, Mapping
from zlib import crc32

INCIDENTAL = re.compile(
    # A login, and its shell
    r"_|HOME|USER|USERNAME|LOGNAME|MAIL|SHELL|SHLVL|PATH|MANPATH|INFOPATH|PWD|OLDPWD|HOST|HOSTNAME"
    r"|TMP|TMPDIR|TEMP|LANG|LANGUAGE|LC_\w+|MOTD_SHOWN|KRB5CCNAME|PS\d|PROMPT\w*|HIST[A-Z]+|BASH_.+"
    r"|(SSH|XDG|DBUS|GPG|SUDO|SYSTEMD|ZSH|STARSHIP|ATUIN|DIRENV|CONDA|_CE|MAMBA|WSL2?|XPC)_\w+"
    r"|VIRTUAL_ENV\w*|INVOCATION_ID|JOURNAL_STREAM|SESSION_MANAGER|SECURITYSESSIONID|__\w+"
    r"|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|CREDENTIAL_EXPIRATION)"
    # A terminal, an editor or a notebook
    r"|TERM\w*|COLOR\w+|(NO|FORCE|CLI)_?COLOR\w*|LS_?COLORS|COLUMNS|LINES|TTY|(WAYLAND_)?DISPLAY"
    r"|XAUTHORITY|WINDOW(ID)?|STY|TMUX\w*|ZELLIJ\w*|EDITOR|VISUAL|BROWSER|(GIT_)?PAGER|LESS\w*"
    r"|(VSCODE|PYCHARM|ITERM|KITTY|KONSOLE|WEZTERM|ALACRITTY|GHOSTTY|GNOME|VTE|WT|JPY|PYTEST)_\w+"
    r"|GIT_ASKPASS|MPLBACKEND|PYTHONSTARTUP|PYTHONDONTWRITEBYTECODE|PYTHONWARNINGS"
    # A scheduler, and engine itself
    r"|(SLURMD?|SBATCH|SRUN|SALLOC|PBS|LSB|LSF|SGE|PMIX?|PRTE_MCA|OMPI_MCA|HYDRA_(BOOTSTRAP|LAUNCHER)"
    r"|I_MPI_HYDRA|KUBERNETES|RAY|TUNE|ENGINE|MLFLOW)(_\w+)?|ENVIRONMENT|JOB_(ID|NAME)|MAKE(LEVEL|FLAGS)"
    r"|MFLAGS|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
    # What libraries set when they are imported
    r"|KMP_\w+|QT_\w+|CUDA_MODULE_LOADING|TORCHINDUCTOR_CACHE_DIR"
)
NATIVE = re.compile(
    r"(OMP|MKL|OPENBLAS|ONEDNN|DNNL|ATEN|CUDA|CUBLAS|CUDNN|NVIDIA|(PY)?TORCH|TF|XLA|LD)_\w+|PYTHON\w+"
)
"""Numerical libraries and Python itself read these in native code, where no read is seen."""


def mark_of(name: str, value: str | None) -> str:
    """Enough to see a variable's change by, and far too little to find its value from."""
    return f"{crc32(repr((name, value)).encode()) % 2**16:04x}"


def marks_of(environment: Mapping[str, str], root: str, fixed: Collection[str]) -> dict[str, str]:
    """Less those that are `fixed` for a trial. One that names the root has a second mark."""
    return {
        name: mark_of(name, value) + f" {mark_of(name, value.replace(root, ''))}" * (root in value)
        for name, value in environment.items()
        if name not in fixed and not INCIDENTAL.fullmatch(name)
    }


def is_same_value(mark: str, other: str) -> bool:
    """Also if it has moved with the project."""
    return not set(mark.split(" ")).isdisjoint(other.split(" "))
