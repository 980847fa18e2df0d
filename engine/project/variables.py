"""The environment variables that a result may depend on."""

import re
from collections.abc import Collection, Mapping
from zlib import crc32

_INCIDENTAL = re.compile(
    # A login, and its shell
    r"(_\w*|HOME|USER|USERNAME|LOGNAME|MAIL|SHELL|SHLVL|PATH|MANPATH|INFOPATH|PWD|OLDPWD|HOSTNAME"
    r"|TMPDIR|LC_[A-Z]+|MOTD_SHOWN|KRB5CCNAME|PS\d|PROMPT_COMMAND|HIST(FILE|SIZE|FILESIZE|CONTROL)"
    r"|(SSH|XDG|DBUS|GPG|SUDO|SYSTEMD|BASH|ZSH|P9K|STARSHIP|ATUIN|DIRENV|CONDA|WSL2?|XPC|GIO)_.+"
    r"|VIRTUAL_ENV\w*|INVOCATION_ID|JOURNAL_STREAM|SESSION_MANAGER|SECURITYSESSIONID|HF_TOKEN"
    r"|AWS_(ACCESS_KEY_ID|SECRET_ACCESS_KEY|SESSION_TOKEN|CREDENTIAL_EXPIRATION)|\w+_API_KEY"
    # A terminal, an editor or a notebook
    r"|TERM(_PROGRAM\w*|_SESSION_ID|INFO\w*|CAP|INAL_EMULATOR)?|COLOR(TERM|FGBG)|(NO_|FORCE_|CLI)COLOR"
    r"|LS_?COLORS|COLUMNS|LINES|TTY|(WAYLAND_)?DISPLAY|XAUTHORITY|WINDOWID|STY|TMUX\w*|ZELLIJ\w*"
    r"|EDITOR|VISUAL|BROWSER|(GIT_)?PAGER|LESS(OPEN|CLOSE)?|GIT_ASKPASS|MPLBACKEND"
    r"|(VSCODE|PYCHARM|ITERM|KITTY|KONSOLE|WEZTERM|ALACRITTY|GHOSTTY|GNOME|VTE|JPY|PYTEST)_\w+"
    r"|WT_(SESSION|PROFILE_ID)|PYTHON(STARTUP|DONTWRITEBYTECODE|WARNINGS)"
    # A scheduler, and engine itself
    r"|(SLURMD?|SBATCH|SRUN|SALLOC|PBS|LSB|LSF|SGE|PMIX?|PRTE_MCA|OMPI_MCA|I_MPI_HYDRA)_\w+"
    r"|(KUBERNETES|RAY|ENGINE|MLFLOW)_\w+|HYDRA_(BOOTSTRAP|LAUNCHER)\w*|JOB_ID|MAKE(LEVEL|FLAGS)"
    r"|MFLAGS|\w+_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|ZE_AFFINITY_MASK"
    # What libraries set when they are imported
    r"|KMP_\w+|QT_\w+|CUDA_MODULE_LOADING|TORCHINDUCTOR_CACHE_DIR)=.*"
    # Scripts use these names too, with other values
    r"|TE?MP=/.*|ENVIRONMENT=BATCH|LANG(UAGE)?=(C|POSIX|[a-z]{2}_[A-Z]{2})\b.*",
    re.DOTALL,
)
NATIVE = re.compile(
    r"(OMP|MKL|OPENBLAS|ONEDNN|DNNL|ATEN|CUDA|CUBLAS|CUDNN|NVIDIA|(PY)?TORCH|TF|XLA|LD)_\w+|PYTHON\w+"
)
"""Numerical libraries and Python itself read these in native code, where no read is seen."""


def mark_of(name: str, value: str | None) -> str:
    """Enough to see a variable's change by, and far too little to find its value from."""
    return f"{crc32(repr((name, value)).encode()) % 2**16:04x}"


def is_incidental(name: str, environment: Mapping[str, str]) -> bool:
    is_of_screen = name == "WINDOW" and "STY" in environment
    return is_of_screen or bool(_INCIDENTAL.fullmatch(f"{name}={environment.get(name, '')}"))


def marks_of(environment: Mapping[str, str], root: str, fixed: Collection[str]) -> dict[str, str]:
    """Less those that are `fixed` for a trial. One that names the root has a second mark."""
    return {
        name: mark_of(name, value) + f" {mark_of(name, value.replace(root, ''))}" * (root in value)
        for name, value in environment.items()
        if name not in fixed and not is_incidental(name, environment)
    }


def is_same_value(mark: str, other: str) -> bool:
    """Also if it has moved with the project."""
    return not set(mark.split(" ")).isdisjoint(other.split(" "))
