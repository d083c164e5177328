using UnityEngine;
using UnityEngine.Animations;
using UnityEngine.Playables;

namespace AvatarToolkit
{
    /// <summary>
    /// Plays one clip, so that a new avatar moves immediately. It disables itself if the Animator has a controller.
    /// </summary>
    [RequireComponent(typeof(Animator))]
    public sealed class ClipPlayer : MonoBehaviour
    {
        public AnimationClip clip;

        Animator animator;
        PlayableGraph graph;

        void OnEnable()
        {
            animator = GetComponent<Animator>();
            if (clip == null || animator.runtimeAnimatorController != null)
                return;
            AnimationClipPlayable playable = AnimationPlayableUtilities.PlayClip(animator, clip, out graph);
            playable.SetApplyFootIK(false); // imported clips have no IK goals
        }

        void Update()
        {
            if (animator.runtimeAnimatorController != null)
                enabled = false;
        }

        void OnDisable()
        {
            if (graph.IsValid())
                graph.Destroy();
        }
    }
}
