import gc

if __name__ == "__main__":
    # Modules are never freed, so collecting them, now or during the app's import, wastes time.
    gc.disable()
    from stoker.worker.main import main

    gc.freeze()
    gc.enable()
    main()
