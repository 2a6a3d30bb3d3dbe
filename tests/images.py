"""Removes the images that tests build, and no others: the engine may be shared."""

import contextlib
import io
import threading
import time
import uuid


@contextlib.contextmanager
def labelled_base_image():
    """The default image with a label of its own, which every image and container made from it inherits."""
    import docker
    from sandgym.sandboxes import describe

    name = uuid.uuid4().hex[:12]
    tag, label = f"sandgym-test-base:{name}", f"sandgym.test={name}"
    dockerfile = f"FROM {describe('docker')['image']}\nLABEL {label}\n"
    with contextlib.closing(docker.from_env()) as client:
        try:
            client.images.build(fileobj=io.BytesIO(dockerfile.encode()), tag=tag, rm=True, forcerm=True)
            yield tag
        finally:
            remove_labelled(client.api, label)


def remove_labelled(api, label):
    from sandgym.sandboxes import close_idle_sandboxes

    # The pool may still be starting a spare container, which would keep its image in use.
    for thread in threading.enumerate():
        if thread.name == "sandgym-start":
            thread.join()
    close_idle_sandboxes()
    deadline = time.monotonic() + 60
    while containers := api.containers(all=True, quiet=True, filters={"label": label}):
        assert time.monotonic() < deadline, f"A test left these containers open: {containers}"
        time.sleep(0.1)
    # Children first. Removing one also removes the untagged layers under it.
    while images := api.images(all=True, filters={"label": label}):
        parents = {image["ParentId"] for image in images}
        api.remove_image(next(image["Id"] for image in images if image["Id"] not in parents), force=True)
