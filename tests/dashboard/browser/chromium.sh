#!/bin/sh
# Chromium without the web pages that draw its own toolbar, which cost a second for each window.
# Only the last --disable-features counts, so these are added to the one that Playwright gives.
toolbar=InitialWebUI,PreloadTopChromeWebUI,WebUIReloadButton
address_bar=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup
for argument; do
    shift
    case $argument in --disable-features=*) argument=$argument,$toolbar,$address_bar ;; esac
    set -- "$@" "$argument"
done
exec chromium "$@"
