"""The changes to fairseq that come with `--user-dir`. Those that it needs to start are in `gtrans_startup`."""

import logging

import gtrans_startup

# A notebook that has just installed the package has not run its .pth file.
gtrans_startup.install()
# Importing fairseq otherwise asks for tensorboardX, which only its speech tasks use.
logging.getLogger("fairseq.tasks.text_to_speech").setLevel(logging.WARNING)
