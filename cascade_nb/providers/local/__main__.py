from cascade_nb.models.local.prepare import main

main()
