using System;

namespace AvatarToolkit.Core
{
    /// <summary>A file cannot be imported. The message is one line for the user.</summary>
    public sealed class AvatarFileException : Exception
    {
        public AvatarFileException(string message) : base(message) { }

        internal static AvatarFileException InvalidFile(string cause) => new($"invalid file: {cause}");

        internal static AvatarFileException UnsupportedLayout(string cause) =>
            new($"{cause}; convert it first with: toolkit export FILE --out NEW.glb");
    }
}
