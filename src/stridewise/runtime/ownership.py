"""Whether a file may be run: only the user, or the system's administrator, can have written it."""

import ctypes
import os
import stat
import sys

if sys.platform == "win32":
    import msvcrt

    _FILE_OBJECT = 1
    _OWNER = 1
    _ADMINISTRATORS = (22, 26)  # WinLocalSystemSid and WinBuiltinAdministratorsSid
    _PROCESS_TOKEN = ctypes.c_void_p(-4)  # what GetCurrentProcessToken() stands for
    _TOKEN_USER = 1

    def _is_user(owner: ctypes.c_void_p) -> bool:
        security = ctypes.windll.advapi32
        user = (ctypes.c_void_p * 32)()  # a TOKEN_USER, whose first field points to the SID behind it
        length = ctypes.c_ulong()
        if not security.GetTokenInformation(
            _PROCESS_TOKEN, _TOKEN_USER, user, ctypes.sizeof(user), ctypes.byref(length)
        ):
            return False
        return bool(security.EqualSid(owner, ctypes.c_void_p(user[0])))

    def is_trusted(descriptor: int) -> bool:
        """Whether the open file has such an owner. Who else may write is up to its folder's access list."""
        security = ctypes.windll.advapi32
        handle = ctypes.c_void_p(msvcrt.get_osfhandle(descriptor))
        owner = ctypes.c_void_p()
        memory = ctypes.c_void_p()
        unasked = (None, None, None)
        if security.GetSecurityInfo(
            handle, _FILE_OBJECT, _OWNER, ctypes.byref(owner), *unasked, ctypes.byref(memory)
        ):
            return False
        try:
            if not owner:  # the file system has no owners
                return False
            return _is_user(owner) or any(security.IsWellKnownSid(owner, kind) for kind in _ADMINISTRATORS)
        finally:
            ctypes.windll.kernel32.LocalFree(memory)

else:

    def is_trusted(descriptor: int) -> bool:
        """Whether the open file has such an owner, and no one else may write to it."""
        status = os.fstat(descriptor)
        return status.st_uid in (os.geteuid(), 0) and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
