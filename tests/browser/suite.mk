# The page in Chromium, on a simulated fleet. It needs chromium, nginx and openssl.
.PHONY: test-browser images
test-browser: install
	$(BIN)/pytest tests/browser

# The pictures in docs/images.
images: install
	$(BIN)/python -m tests.browser.pictures
