using System.IO;
using UnrealBuildTool;

// Global shaders must be known before the engine starts, which is too early for the other modules' classes.
public class AvatarSplatsShaders : ModuleRules
{
	public AvatarSplatsShaders(ReadOnlyTargetRules Target) : base(Target)
	{
		PCHUsage = PCHUsageMode.UseExplicitOrSharedPCHs;
		PublicDependencyModuleNames.AddRange(new[] { "Core", "Engine", "RenderCore", "RHI" });
		PrivateDependencyModuleNames.Add("Projects");

		if (!File.Exists(Path.Combine(PluginDirectory, "Shaders", "Core", "SplatTypes.ush")))
		{
			throw new BuildException("AvatarSplats: copy engine_samples/shaders into the plugin as Shaders/Core");
		}
	}
}
