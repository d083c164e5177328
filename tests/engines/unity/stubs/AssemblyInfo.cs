// Internal members are visible to the tests and hidden from the package.
[assembly: System.Runtime.CompilerServices.InternalsVisibleTo("LayerProbe")]
